package watcher

import (
	"bytes"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/connrotation"

	"github.com/crashfeed/crashfeed/services/internal/policy"
	"github.com/crashfeed/crashfeed/services/internal/service"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
	"github.com/crashfeed/crashfeed/services/watcher/internal/apitest"
)

// Logs are fetched on the watches' connections, so each could harm the other.
func TestStalledLogsHideNoCrashAndOutliveTheirConnection(t *testing.T) {
	// As many as are fetched at once.
	const stalling = 64
	for _, c := range []struct {
		name string
		// streams is the limit of a connection, which is 1 without HTTP/2.
		streams int
	}{{"on one connection", 1000}, {"past the limit of streams", 20}, {"over HTTP 1.1", 1}} {
		t.Run(c.name, func(t *testing.T) {
			api, b, stream := shop(t)
			var connections sync.Map
			var stalled, apart atomic.Int64
			var mended atomic.Bool
			api.Intercept(func(_ http.ResponseWriter, r *http.Request) bool {
				if r.URL.Query().Has("watch") {
					connections.Store(r.RemoteAddr, true)
				}
				return false
			})
			api.Mux.HandleFunc("/api/v1/namespaces/shop/pods/{pod}/log", func(w http.ResponseWriter, r *http.Request) {
				if mended.Load() {
					_, _ = io.WriteString(w, "last words")
					return
				}
				if _, shared := connections.Load(r.RemoteAddr); !shared {
					apart.Add(1)
				}
				_, _ = w.Write(bytes.Repeat([]byte("cut short\n"), 1000))
				_ = http.NewResponseController(w).Flush()
				stalled.Add(1)
				<-r.Context().Done()
			})
			server := httptest.NewUnstartedServer(api)
			server.EnableHTTP2, server.Config.HTTP2 = c.streams > 1, &http.HTTP2Config{MaxConcurrentStreams: c.streams}
			// The client hangs up on the spare connections that it dials in a burst.
			server.Config.ErrorLog = slog.NewLogLogger(slog.DiscardHandler, slog.LevelInfo)
			server.StartTLS()
			t.Cleanup(server.Close)
			dialer := connrotation.NewDialer((&net.Dialer{}).DialContext)
			config := &rest.Config{Host: server.URL, Dial: dialer.DialContext, TLSClientConfig: rest.TLSClientConfig{Insecure: true}}
			patient := policy.Default()
			patient.Thresholds.LogWait, patient.Logs.Burst = time.Hour, 3*stalling
			start(t, b, Config{Kube: config}, solo, func(env *service.Env) { env.Policy = policy.Fixed(patient) }).ready(t)
			stream.synced()

			for i := range stalling {
				api.Put(apitest.Ended(apitest.Pod(fmt.Sprint("alone-", i), ""), 1))
			}
			apitest.Eventually(t, "the logs to stall", func() bool { return stalled.Load() == stalling })
			if c.streams > 2*stalling && apart.Load() > 0 {
				t.Errorf("%d logs were asked for on a connection with no watch", apart.Load())
			}
			api.Put(apitest.Ended(apitest.Pod("a", "web"), 1))
			if end := stream.pod("a").Pod.Containers[0].Ended; end == nil || !end.LogPending {
				t.Fatalf("the crash behind the logs came as %+v", end)
			}

			// This is what a watch does when it goes silent.
			mended.Store(true)
			dialer.CloseAll()
			for range stalling + 1 {
				if log := stream.until("a log", func(s *snapshot.Snapshot) bool { return s.Log != nil }).Log; log.Text != "last words" {
					t.Fatalf("the log of %s is %.40q", log.ContainerID, log.Text)
				}
			}
		})
	}
}
