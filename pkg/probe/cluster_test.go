package probe

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gorilla/websocket"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/streaming/pkg/httpstream"
	"k8s.io/streaming/pkg/httpstream/spdy"
)

// cluster stands in for an API server and a node whose one pod is this machine's loopback.
type cluster struct {
	// spdyOnly refuses WebSockets, as API servers before 1.30 do.
	spdyOnly bool
	// refusals is how many more streams are forbidden.
	refusals atomic.Int32
	// nodeError, if set, is the node's report on every forwarded connection.
	nodeError string
	events    chan corev1.Event
}

func (c *cluster) prober(t *testing.T) *Prober {
	t.Helper()
	mux := http.NewServeMux()
	mux.HandleFunc("/version", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, `{"major":"1","minor":"34+"}`) })
	mux.HandleFunc("POST /api/v1/namespaces/shop/events", func(w http.ResponseWriter, r *http.Request) {
		var event corev1.Event
		_ = json.NewDecoder(r.Body).Decode(&event)
		c.events <- event
		w.WriteHeader(http.StatusCreated)
	})
	mux.HandleFunc("/api/v1/namespaces/shop/pods/web/{subresource}", func(w http.ResponseWriter, r *http.Request) {
		switch isWebSocket := websocket.IsWebSocketUpgrade(r); {
		case isWebSocket && c.spdyOnly:
			http.Error(w, "no WebSockets here", http.StatusBadRequest)
		case c.refusals.Add(-1) >= 0:
			http.Error(w, "forbidden", http.StatusForbidden)
		case r.PathValue("subresource") == "portforward":
			c.forward(w, r)
		case isWebSocket:
			execOverWebSocket(w, r)
		default:
			execOverSPDY(w, r)
		}
	})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	prober, err := New(&rest.Config{Host: server.URL, QPS: -1})
	if err != nil {
		t.Fatal(err)
	}
	return prober
}

// pairs returns a stream handler that calls serve with each `size` streams, by type.
func pairs(size int, serve func(map[string]httpstream.Stream)) httpstream.NewStreamHandler {
	var mu sync.Mutex
	streams := map[string]httpstream.Stream{}
	return func(stream httpstream.Stream, replied <-chan struct{}) error {
		mu.Lock()
		defer mu.Unlock()
		streams[stream.Headers().Get(corev1.StreamType)] = stream
		if complete := streams; len(complete) == size {
			streams = map[string]httpstream.Stream{}
			go func() {
				<-replied
				serve(complete)
				for _, stream := range complete {
					_ = stream.Close()
				}
			}()
		}
		return nil
	}
}

func serveSPDY(w http.ResponseWriter, r *http.Request, protocol string, handler httpstream.NewStreamHandler) {
	if _, err := httpstream.Handshake(r, w, []string{protocol}); err == nil {
		<-spdy.NewResponseUpgrader().UpgradeResponse(w, r, handler).CloseChan()
	}
}

func (c *cluster) forward(w http.ResponseWriter, r *http.Request) {
	handler := pairs(2, func(streams map[string]httpstream.Stream) {
		data, reports := streams[corev1.StreamTypeData], streams[corev1.StreamTypeError]
		if c.nodeError != "" {
			_, _ = io.WriteString(reports, c.nodeError)
			return
		}
		conn, err := net.Dial("tcp", "127.0.0.1:"+data.Headers().Get(corev1.PortHeader))
		if err != nil {
			_, _ = fmt.Fprintf(reports, "error forwarding port: %v", err)
			return
		}
		go func() { _, _ = io.Copy(conn, data); _ = conn.Close() }()
		_, _ = io.Copy(data, conn)
	})
	if !websocket.IsWebSocketUpgrade(r) {
		serveSPDY(w, r, portforward.PortForwardProtocolV1Name, handler)
		return
	}
	conn, err := (&websocket.Upgrader{Subprotocols: websocket.Subprotocols(r)}).Upgrade(w, r, nil)
	if err != nil {
		return
	}
	if session, err := spdy.NewServerConnection(portforward.NewTunnelingConnection("node", conn), handler); err == nil {
		<-session.CloseChan()
	}
}

// runCommand takes the command for an exit code, or "hang", followed by the words to print.
func runCommand(r *http.Request) (output string, status []byte) {
	command := r.URL.Query()["command"]
	result := metav1.Status{Status: metav1.StatusSuccess}
	switch command[0] {
	case "hang":
		return "", nil
	case "0":
	default:
		result = metav1.Status{Status: metav1.StatusFailure, Message: "no such file"}
		if _, err := strconv.Atoi(command[0]); err == nil {
			result.Reason = "NonZeroExitCode"
			result.Details = &metav1.StatusDetails{Causes: []metav1.StatusCause{{Type: "ExitCode", Message: command[0]}}}
		}
	}
	status, _ = json.Marshal(result)
	return strings.Join(command[1:], " "), status
}

func execOverWebSocket(w http.ResponseWriter, r *http.Request) {
	conn, err := (&websocket.Upgrader{Subprotocols: websocket.Subprotocols(r)}).Upgrade(w, r, nil)
	if err != nil {
		return
	}
	defer func() { _ = conn.Close() }()
	if output, status := runCommand(r); status != nil {
		_ = conn.WriteMessage(websocket.BinaryMessage, append([]byte{1}, output...))
		_ = conn.WriteMessage(websocket.BinaryMessage, append([]byte{3}, status...))
		_ = conn.WriteControl(websocket.CloseMessage, websocket.FormatCloseMessage(websocket.CloseNormalClosure, ""), time.Time{})
	}
	_, _, _ = conn.ReadMessage()
}

func execOverSPDY(w http.ResponseWriter, r *http.Request) {
	serveSPDY(w, r, "v4.channel.k8s.io", pairs(3, func(streams map[string]httpstream.Stream) {
		output, status := runCommand(r)
		if status == nil {
			<-r.Context().Done()
		}
		_, _ = io.WriteString(streams[corev1.StreamTypeStdout], output)
		_, _ = streams[corev1.StreamTypeError].Write(status)
	}))
}
