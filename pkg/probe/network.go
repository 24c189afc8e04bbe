package probe

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

type dialFunc func(ctx context.Context, network, address string) (net.Conn, error)

// address is where the kubelet would connect.
func (t target) address(host string, port intstr.IntOrString) (string, error) {
	if host != "" && !t.direct {
		return "", fmt.Errorf("the probe names its own host %q, which is dialled only in direct mode", host)
	}
	if host = cmp.Or(host, t.pod.Status.PodIP); host == "" {
		return "", errors.New("the pod has no IP")
	}
	number, err := t.portNumber(port)
	if err != nil {
		return "", err
	}
	if number < 1 || number > 65535 {
		return "", fmt.Errorf("invalid port number %d", number)
	}
	return net.JoinHostPort(host, strconv.Itoa(number)), nil
}

func (t target) portNumber(port intstr.IntOrString) (int, error) {
	if port.Type == intstr.Int {
		return int(port.IntVal), nil
	}
	for _, declared := range t.container.Ports {
		if declared.Name == port.StrVal {
			return int(declared.ContainerPort), nil
		}
	}
	number, err := strconv.Atoi(port.StrVal)
	if err != nil {
		return 0, fmt.Errorf("container %s has no port named %q", t.container.Name, port.StrVal)
	}
	return number, nil
}

// overNetwork times an exchange with the container, directly or through a tunnel of its own.
func (t target) overNetwork(timeout time.Duration, exchange func(context.Context, dialFunc) outcome) attempt {
	timed := func(ctx context.Context, dial dialFunc) outcome {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		began := time.Now()
		result := exchange(ctx, dial)
		result.latency = time.Since(began)
		return result
	}
	return func(ctx context.Context) outcome {
		if t.direct {
			return timed(ctx, new(net.Dialer).DialContext)
		}
		tunnel, err := t.openTunnel(ctx)
		if err != nil {
			return unknown(err)
		}
		defer tunnel.close()
		return tunnel.explain(timed(ctx, tunnel.dial))
	}
}

// newTransport uses no proxy, keep-alive or compression, and checks no certificate.
func newTransport(dial dialFunc, protocols http.Protocols) *http.Transport {
	return &http.Transport{
		DialContext: dial, Protocols: &protocols, DisableKeepAlives: true, DisableCompression: true,
		TLSClientConfig:        &tls.Config{InsecureSkipVerify: true}, //nolint:gosec // The kubelet checks none either.
		MaxResponseHeaderBytes: 1 << 20,
	}
}

func onlyHTTP2() (protocols http.Protocols) {
	protocols.SetHTTP2(true)
	protocols.SetUnencryptedHTTP2(true)
	return protocols
}

// tunnelCloseWait is how long a runtime may take to close a forwarded connection that we have closed.
const tunnelCloseWait = 5 * time.Second

func (t target) prepareTCP(socket *corev1.TCPSocketAction, timeout time.Duration) (attempt, error) {
	address, err := t.address(socket.Host, socket.Port)
	if err != nil {
		return nil, err
	}
	if !t.direct {
		timeout += tunnelCloseWait
	}
	return t.overNetwork(timeout, func(ctx context.Context, dial dialFunc) outcome {
		conn, err := dial(ctx, "tcp", address)
		if err != nil {
			return unanswered(err)
		}
		defer func() { _ = conn.Close() }()
		if forwarded, ok := conn.(*forwardedConn); ok {
			return forwarded.confirm(ctx)
		}
		return outcome{verdict: Success}
	}), nil
}
