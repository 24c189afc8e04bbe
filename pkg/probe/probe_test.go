package probe

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

func runningPod(container corev1.Container) *corev1.Pod {
	container.Name = "app"
	running := &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(time.Now().Add(-time.Minute))}
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web", UID: "u1"},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{container}},
		Status: corev1.PodStatus{PodIP: "127.0.0.1", ContainerStatuses: []corev1.ContainerStatus{
			{Name: "app", State: corev1.ContainerState{Running: running}},
		}},
	}
}

func patient(handler corev1.ProbeHandler) *corev1.Probe {
	return &corev1.Probe{ProbeHandler: handler, TimeoutSeconds: 60}
}

func command(words ...string) *corev1.Probe {
	return patient(corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: words}})
}

func get(port intstr.IntOrString, path string, headers ...corev1.HTTPHeader) *corev1.Probe {
	return patient(corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Port: port, Path: path, HTTPHeaders: headers}})
}

func connect(port intstr.IntOrString) *corev1.Probe {
	return patient(corev1.ProbeHandler{TCPSocket: &corev1.TCPSocketAction{Port: port}})
}

func check(port intstr.IntOrString, service string) *corev1.Probe {
	return patient(corev1.ProbeHandler{GRPC: &corev1.GRPCAction{Port: port.IntVal, Service: &service}})
}

func with(probe *corev1.Probe, change func(*corev1.Probe)) *corev1.Probe {
	change(probe)
	return probe
}

func hasty(probe *corev1.Probe) { probe.TimeoutSeconds = 0 }

func portOf(listener net.Listener) intstr.IntOrString {
	return intstr.FromInt(listener.Addr().(*net.TCPAddr).Port)
}

// refusingPort is the local end of a connection, so nothing listens there and no other program can begin to.
func refusingPort(t *testing.T, server net.Listener) intstr.IntOrString {
	t.Helper()
	conn, err := (&net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}}).Dial("tcp", server.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	return intstr.FromInt(conn.LocalAddr().(*net.TCPAddr).Port)
}

func application() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("/echo", func(w http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprintf(w, "%s agent=%s accept=%q encoding=%q query=%s host=%s", r.Proto,
			r.UserAgent(), r.Header["Accept"], r.Header["Accept-Encoding"], r.URL.RawQuery, r.Host)
	})
	mux.HandleFunc("/status/{code}", func(w http.ResponseWriter, r *http.Request) {
		code, _ := strconv.Atoi(r.PathValue("code"))
		w.WriteHeader(code)
	})
	mux.HandleFunc("/hops/{left}", func(w http.ResponseWriter, r *http.Request) {
		if left, _ := strconv.Atoi(r.PathValue("left")); left > 0 {
			http.Redirect(w, r, strconv.Itoa(left-1), http.StatusFound)
		}
	})
	mux.HandleFunc("/elsewhere", func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, "http://"+strings.Replace(r.Host, "127.0.0.1", "localhost", 1)+"/status/500", http.StatusFound)
	})
	mux.Handle("/moved", http.RedirectHandler("/status/503", http.StatusFound))
	mux.HandleFunc("/hang", func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	mux.HandleFunc("/large", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, strings.Repeat("x", 2*maxOutput))
	})
	return mux
}

func serveGRPC(t *testing.T, register func(*grpc.Server)) intstr.IntOrString {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server := grpc.NewServer()
	register(server)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return portOf(listener)
}

func run(t *testing.T, prober *Prober, pod *corev1.Pod, options Options) []Result {
	t.Helper()
	results, err := prober.Run(t.Context(), pod, options)
	if err != nil {
		t.Fatal(err)
	}
	return results
}

func TestVerdictsAreTheSameOnEveryRoute(t *testing.T) {
	plain, secure := httptest.NewUnstartedServer(application()), httptest.NewTLSServer(application())
	protocols := onlyHTTP2()
	protocols.SetHTTP1(true)
	plain.Config.Protocols = &protocols
	plain.Start()
	t.Cleanup(plain.Close)
	t.Cleanup(secure.Close)
	web, closed := portOf(plain.Listener), refusingPort(t, plain.Listener)
	services := health.NewServer()
	services.SetServingStatus("cart", healthpb.HealthCheckResponse_NOT_SERVING)
	services.SetServingStatus("new", healthpb.HealthCheckResponse_UNKNOWN)
	healthy := serveGRPC(t, func(s *grpc.Server) { healthpb.RegisterHealthServer(s, services) })
	bare := serveGRPC(t, func(*grpc.Server) {})

	cases := []struct {
		name    string
		probe   *corev1.Probe
		verdict Verdict
		output  string
	}{
		{"default headers", get(web, "/echo?a=1"), Success, `HTTP/1.1 agent=kube-probe/1.34 accept=["*/*"] encoding=[] query=a=1 host=127.0.0.1:`},
		{"own headers", get(web, "echo", corev1.HTTPHeader{Name: "accept"}, corev1.HTTPHeader{Name: "user-agent", Value: "me"},
			corev1.HTTPHeader{Name: "Host", Value: "shop.test"}), Success, `agent=me accept=[] encoding=[] query= host=shop.test`},
		{"named port", get(intstr.FromString("web"), "/status/204"), Success, ""},
		{"number as a name", get(intstr.FromString(web.String()), "/status/200"), Success, ""},
		{"unknown name", get(intstr.FromString("admin"), "/"), Unknown, `no port named "admin"`},
		{"port out of range", connect(intstr.FromInt32(70000)), Unknown, "invalid port"},
		{"399", get(web, "/status/399"), Success, ""},
		{"400", get(web, "/status/400"), Failure, "HTTP probe failed with statuscode: 400"},
		{"redirect followed", get(web, "/moved"), Failure, "statuscode: 503"},
		{"nine redirects", get(web, "/hops/9"), Success, ""},
		{"ten redirects", get(web, "/hops/10"), Failure, "stopped after 10 redirects"},
		{"redirect to another host", get(web, "/elsewhere"), Success, "was not followed"},
		{"large body", get(web, "/large"), Success, strings.Repeat("x", maxOutput)},
		{"slow answer", with(get(web, "/hang"), hasty), Failure, "deadline exceeded"},
		{"self-signed", with(get(portOf(secure.Listener), "/echo"), func(p *corev1.Probe) { p.HTTPGet.Scheme = corev1.URISchemeHTTPS }), Success, "agent="},
		{"h2c", with(get(web, "/echo"), func(p *corev1.Probe) { p.HTTPGet.Protocol = new(corev1.HTTPProtocolHTTP2) }), Success, "HTTP/2.0"},
		{"HTTP refused", get(closed, "/"), Failure, "refused"},
		{"TCP open", connect(intstr.FromString("web")), Success, ""},
		{"TCP refused", connect(closed), Failure, "refused"},
		{"gRPC serving", check(healthy, ""), Success, "SERVING"},
		{"gRPC not serving", check(healthy, "cart"), Failure, `"NOT_SERVING"`},
		{"gRPC empty answer", check(healthy, "new"), Failure, `"UNKNOWN"`},
		{"gRPC unknown service", check(healthy, "absent"), Failure, "code 5: unknown service"},
		{"gRPC without health", check(bare, ""), Failure, "does not implement"},
		{"gRPC to a web server", check(web, ""), Failure, "is not gRPC"},
		{"gRPC refused", check(closed, ""), Failure, "refused"},
		{"exec passes", command("0", "$(MODE)", "$$(MODE)", "$(OTHER)"), Success, "fast $(MODE) $(OTHER)"},
		{"exec fails", command("1", "not yet"), Failure, "not yet"},
		{"exec fails silently", command("7"), Failure, "exit code 7"},
		{"exec is slow", with(command("hang"), hasty), Failure, "timed out after 1s"},
		{"exec cannot start", command("absent"), Unknown, "no such file"},
		{"exec floods", command("0", strings.Repeat("x", 2*maxOutput)), Success, strings.Repeat("x", maxOutput)},
	}
	for _, route := range []string{"websocket", "spdy", "direct"} {
		prober := (&cluster{spdyOnly: route == "spdy"}).prober(t)
		for _, c := range cases {
			t.Run(route+"/"+c.name, func(t *testing.T) {
				t.Parallel()
				pod := runningPod(corev1.Container{
					LivenessProbe: c.probe, Env: []corev1.EnvVar{{Name: "MODE", Value: "fast"}},
					Ports: []corev1.ContainerPort{{Name: "web", ContainerPort: web.IntVal}},
				})
				got := run(t, prober, pod, Options{Direct: route == "direct"})[1]
				if got.Verdict != c.verdict || !strings.Contains(got.Output, c.output) || len(got.Output) > maxOutput {
					t.Errorf("got %s %.200q, want %s with %.200q", got.Verdict, got.Output, c.verdict, c.output)
				}
				if got.Verdict != Unknown && (got.Tries != 1 || got.Latency < 0) {
					t.Errorf("got %d tries and a latency of %s", got.Tries, got.Latency)
				}
			})
		}
	}
}

func TestStatesInWhichTheKubeletRunsNothing(t *testing.T) {
	prober := new(cluster).prober(t)
	delayed := func(p *corev1.Probe) { p.InitialDelaySeconds = 3600 }
	gated := corev1.Container{StartupProbe: command("1"), LivenessProbe: command("1"), ReadinessProbe: command("0")}
	cases := map[string]struct {
		container corev1.Container
		status    func(*corev1.ContainerStatus)
		want      []Verdict
	}{
		"no probes": {want: []Verdict{Success, Success, Success}},
		"initial delay": {
			container: corev1.Container{LivenessProbe: with(command("1"), delayed), ReadinessProbe: with(command("0"), delayed)},
			want:      []Verdict{Success, Success, Failure},
		},
		"startup delay":   {container: corev1.Container{StartupProbe: with(command("0"), delayed)}, want: []Verdict{Unknown, Success, Success}},
		"startup gates":   {container: gated, want: []Verdict{Failure, Success, Failure}},
		"started earlier": {gated, func(s *corev1.ContainerStatus) { s.Started = new(true) }, []Verdict{Failure, Failure, Success}},
		"not running":     {gated, func(s *corev1.ContainerStatus) { s.State.Running = nil }, []Verdict{Failure, Failure, Failure}},
		"node clock ahead": {
			corev1.Container{ReadinessProbe: command("0")},
			func(s *corev1.ContainerStatus) { s.State.Running.StartedAt.Time = time.Now().Add(time.Hour) },
			[]Verdict{Success, Success, Success},
		},
	}
	for name, c := range cases {
		pod := runningPod(c.container)
		if c.status != nil {
			c.status(&pod.Status.ContainerStatuses[0])
		}
		var got []Verdict
		for _, result := range run(t, prober, pod, Options{}) {
			got = append(got, result.Verdict)
		}
		if diff := cmp.Diff(c.want, got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestOwnHostIsDialledOnlyWhenDirect(t *testing.T) {
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { requests.Add(1) }))
	defer server.Close()
	pod := runningPod(corev1.Container{
		LivenessProbe: with(get(portOf(server.Listener), "/"), func(p *corev1.Probe) { p.HTTPGet.Host = "127.0.0.1" }),
	})
	pod.Status.PodIP = ""
	prober := new(cluster).prober(t)
	if got := run(t, prober, pod, Options{})[1]; got.Verdict != Unknown || requests.Load() != 0 {
		t.Errorf("got %+v after %d requests, want Unknown after none", got, requests.Load())
	}
	if got := run(t, prober, pod, Options{Direct: true})[1]; got.Verdict != Success || requests.Load() != 1 {
		t.Errorf("got %+v after %d requests, want Success after one", got, requests.Load())
	}
}

func TestWhatCannotRunIsTriedThreeTimes(t *testing.T) {
	for refusals, want := range map[int32]Verdict{2: Success, 3: Unknown} {
		c := &cluster{spdyOnly: true}
		c.refusals.Store(refusals)
		got := run(t, c.prober(t), runningPod(corev1.Container{LivenessProbe: command("0")}), Options{})[1]
		if got.Verdict != want || got.Tries != 3 {
			t.Errorf("%d refusals: got %+v, want %s after 3 tries", refusals, got, want)
		}
	}
}

func TestABrokenTunnelIsNotTheContainersFailure(t *testing.T) {
	prober := (&cluster{nodeError: "failed to enter the network namespace"}).prober(t)
	port := intstr.FromInt32(8080)
	for _, probe := range []*corev1.Probe{get(port, "/"), connect(port), check(port, "")} {
		got := run(t, prober, runningPod(corev1.Container{LivenessProbe: probe}), Options{})[1]
		if got.Verdict != Unknown || !strings.Contains(got.Output, "network namespace") {
			t.Errorf("got %+v, want Unknown with the node's words", got)
		}
	}
}

func TestSidecarsAreProbedAndRecorded(t *testing.T) {
	c := &cluster{events: make(chan corev1.Event, 1)}
	prober, pod := c.prober(t), runningPod(corev1.Container{})
	pod.Spec.InitContainers = []corev1.Container{
		{Name: "migrate"},
		{Name: "proxy", RestartPolicy: new(corev1.ContainerRestartPolicyAlways), ReadinessProbe: command("1", "no upstream")},
	}
	pod.Status.InitContainerStatuses = []corev1.ContainerStatus{{Name: "proxy", State: pod.Status.ContainerStatuses[0].State}}
	if _, err := prober.Run(t.Context(), pod, Options{Container: "migrate"}); err == nil || !strings.Contains(err.Error(), `["proxy" "app"]`) {
		t.Errorf("got %v, want the names that can be probed", err)
	}
	results := run(t, prober, pod, Options{Container: "proxy"})
	if err := prober.Record(t.Context(), pod, results[len(results)-1]); err != nil {
		t.Fatal(err)
	}
	event := <-c.events
	got := []string{event.Type, event.Reason, event.Message, event.InvolvedObject.FieldPath, string(event.InvolvedObject.UID)}
	want := []string{"Warning", "Unhealthy", "Readiness probe failed: no upstream", "spec.initContainers{proxy}", "u1"}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("event (-want +got):\n%s", diff)
	}
}
