package probe

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net/http"
	"net/url"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// The health check is one unary call with one field each way. It is made over net/http,
// because grpc-go would add megabytes to every program that imports this package.
const (
	healthCheckPath = "/grpc.health.v1.Health/Check"
	// A gRPC message follows a compression flag and its own length.
	frameHeaderSize   = 5
	codeOK            = "0"
	codeUnimplemented = "12"
	serving           = 1
)

func grpcService(action *corev1.GRPCAction) string {
	if action.Service == nil {
		return ""
	}
	return *action.Service
}

func (t target) prepareGRPC(action *corev1.GRPCAction, timeout time.Duration) (attempt, error) {
	address, err := t.address("", intstr.FromInt32(action.Port))
	if err != nil {
		return nil, err
	}
	location := url.URL{Scheme: "http", Host: address, Path: healthCheckPath}
	if action.Mode != nil && *action.Mode == corev1.GRPCProbeModeTLS {
		location.Scheme = "https"
	}
	message := protowire.AppendString(protowire.AppendTag(nil, 1, protowire.BytesType), grpcService(action))
	frame := append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(message))), message...) //nolint:gosec // A pod is far smaller than 4 GiB.

	return t.overNetwork(timeout, func(ctx context.Context, dial dialFunc) outcome {
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, location.String(), bytes.NewReader(frame))
		if err != nil {
			return unknown(err)
		}
		request.Header = http.Header{"Content-Type": {"application/grpc"}, "Te": {"trailers"}, "User-Agent": {t.agent}}
		response, err := newTransport(dial, onlyHTTP2()).RoundTrip(request)
		if err != nil {
			return unanswered(err)
		}
		defer func() { _ = response.Body.Close() }()
		return judgeHealth(response)
	}), nil
}

func judgeHealth(response *http.Response) outcome {
	frame, err := io.ReadAll(io.LimitReader(response.Body, maxOutput))
	if err != nil {
		return unanswered(err)
	}
	// A server that fails at once puts the status in the headers.
	field := func(name string) string { return cmp.Or(response.Trailer.Get(name), response.Header.Get(name)) }
	switch code := field("Grpc-Status"); code {
	case codeOK:
	case "":
		return failed("the answer, with HTTP status %d, is not gRPC", response.StatusCode)
	case codeUnimplemented:
		return failed("the server does not implement grpc.health.v1.Health")
	default:
		message, _ := url.PathUnescape(field("Grpc-Message"))
		return failed("health check failed with gRPC code %s: %s", code, message)
	}
	status, err := servingStatus(frame)
	switch {
	case err != nil:
		return failed("unreadable health response: %v", err)
	case status != serving:
		names := map[uint64]string{2: "NOT_SERVING", 3: "SERVICE_UNKNOWN"}
		return failed("service unhealthy (responded with %q)", cmp.Or(names[status], "UNKNOWN"))
	}
	return outcome{verdict: Success, output: "SERVING"}
}

func servingStatus(frame []byte) (status uint64, err error) {
	if len(frame) < frameHeaderSize || frame[0] != 0 || int(binary.BigEndian.Uint32(frame[1:])) != len(frame)-frameHeaderSize {
		return 0, errors.New("not one uncompressed message")
	}
	for message := frame[frameHeaderSize:]; len(message) > 0; {
		number, kind, size := protowire.ConsumeField(message)
		if size < 0 {
			return 0, protowire.ParseError(size)
		}
		if number == 1 && kind == protowire.VarintType {
			status, _ = protowire.ConsumeVarint(message[protowire.SizeTag(number):])
		}
		message = message[size:]
	}
	return status, nil
}
