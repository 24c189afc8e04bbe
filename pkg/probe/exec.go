package probe

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/remotecommand"
	"k8s.io/client-go/util/exec"
)

var errTimedOut = errors.New("timed out")

func (t target) exec(ctx context.Context, command []string, timeout time.Duration) outcome {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	deadline := time.AfterFunc(connectTimeout, func() { cancel(errors.New("the API server did not answer")) })
	defer func() { deadline.Stop() }()

	// The probe's own clock starts when the API server has connected us to the container.
	var connected time.Time
	config := rest.CopyConfig(t.config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return onUpgrade{next: next, upgraded: func() {
			deadline.Stop()
			connected, deadline = time.Now(), time.AfterFunc(timeout, func() { cancel(errTimedOut) })
		}}
	})
	executor, err := t.executor(config, command)
	if err != nil {
		return unknown(err)
	}
	var output boundedOutput
	err = executor.StreamWithContext(ctx, remotecommand.StreamOptions{Stdout: &output, Stderr: &output})

	result := outcome{verdict: Success, output: output.String()}
	exit, exited := errors.AsType[exec.ExitError](err)
	switch {
	case err == nil:
	case exited:
		result.verdict = Failure
		if strings.TrimSpace(result.output) == "" {
			result.output = fmt.Sprintf("exit code %d", exit.ExitStatus())
		}
	case errors.Is(context.Cause(ctx), errTimedOut):
		result = failed("command timed out after %s", timeout)
	case ctx.Err() != nil:
		return unknown(context.Cause(ctx))
	default:
		return unknown(fmt.Errorf("exec: %w", err))
	}
	result.latency = time.Since(connected)
	return result
}

func (t target) executor(config *rest.Config, command []string) (remotecommand.Executor, error) {
	request := t.subresource("exec").Param("container", t.container.Name).Param("stdout", "true").Param("stderr", "true")
	for _, argument := range command {
		request.Param("command", t.expand(argument))
	}
	websocket, err := remotecommand.NewWebSocketExecutor(config, http.MethodGet, request.URL().String())
	if err != nil {
		return nil, err
	}
	spdy, err := remotecommand.NewSPDYExecutor(config, http.MethodPost, request.URL())
	if err != nil {
		return nil, err
	}
	return remotecommand.NewFallbackExecutor(websocket, spdy, refusesWebSocket)
}

// expand replaces $(NAME) with the value that the spec gives the variable, and $$ with $.
// Like the kubelet it resolves no valueFrom: such a variable is empty.
func (t target) expand(argument string) string {
	values := map[string]string{}
	for _, variable := range t.container.Env {
		values["$("+variable.Name+")"] = variable.Value
	}
	pairs := []string{"$$", "$"}
	for reference, value := range values {
		pairs = append(pairs, reference, value)
	}
	return strings.NewReplacer(pairs...).Replace(argument)
}

// onUpgrade reports the moment when a request has become a stream.
type onUpgrade struct {
	next     http.RoundTripper
	upgraded func()
}

func (o onUpgrade) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := o.next.RoundTrip(request)
	if err == nil && response.StatusCode == http.StatusSwitchingProtocols {
		o.upgraded()
	}
	return response, err
}

// boundedOutput joins standard output and error, and discards what comes after maxOutput.
type boundedOutput struct {
	mu   sync.Mutex
	kept []byte
}

func (b *boundedOutput) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.kept = append(b.kept, p[:min(len(p), maxOutput-len(b.kept))]...)
	return len(p), nil
}

func (b *boundedOutput) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return string(b.kept)
}
