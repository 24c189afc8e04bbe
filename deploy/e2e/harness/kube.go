package harness

import (
	"bytes"
	"crypto/rand"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"
)

// Kube is a real kube-apiserver with RBAC on a real etcd. It has no controllers and no kubelet: see Namespace.
type Kube struct {
	// Config has an administrator's rights and no rate limit.
	Config *rest.Config
	// Client takes absolute paths.
	Client *rest.RESTClient
	Addr   string
	Server *Process

	logs *containerLogs
	// up is closed for a restart, which hundreds of callers with a TLS handshake each would otherwise starve.
	up sync.RWMutex
}

// StartKube starts a cluster of the test's own, with one Ready node.
func StartKube(t testing.TB) *Kube {
	t.Helper()
	etcd, peer := "http://"+FreeAddr(t), "http://"+FreeAddr(t)
	NewProcess(t, "etcd", "etcd", []string{
		"--data-dir", DataDir(t), "--unsafe-no-fsync", "--log-level", "warn",
		"--listen-client-urls", etcd, "--advertise-client-urls", etcd,
		"--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer, "--initial-cluster", "default=" + peer,
	}, nil).Start()

	certPEM, keyPEM, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	Must(t, err)
	k := &Kube{Addr: FreeAddr(t)}
	k.Config = &rest.Config{
		Host: "https://" + k.Addr, BearerToken: rand.Text(), QPS: -1,
		TLSClientConfig: rest.TLSClientConfig{CAData: certPEM}, WarningHandler: rest.NoWarnings{},
	}
	unversioned := rest.CopyConfig(k.Config)
	unversioned.Timeout = 30 * time.Second
	unversioned.NegotiatedSerializer = serializer.NewCodecFactory(statusScheme()).WithoutConversion()
	k.Client, err = rest.UnversionedRESTClientFor(unversioned)
	Must(t, err)

	key := WriteFile(t, "tls.key", string(keyPEM))
	k.Server = NewProcess(t, "kube-apiserver", "kube-apiserver", []string{
		"--etcd-servers", etcd, "--bind-address", "127.0.0.1", "--secure-port", portOf(k.Addr),
		"--advertise-address", "127.0.0.1", "--endpoint-reconciler-type", "none", "--service-cluster-ip-range", "10.96.0.0/16",
		"--tls-cert-file", WriteFile(t, "tls.crt", string(certPEM)), "--tls-private-key-file", key,
		"--token-auth-file", WriteFile(t, "tokens.csv", k.Config.BearerToken+",admin,admin,system:masters\n"),
		"--authorization-mode", "RBAC", "--disable-admission-plugins", "ServiceAccount",
		"--service-account-issuer", k.Config.Host, "--service-account-key-file", key, "--service-account-signing-key-file", key,
		"--kubelet-preferred-address-types", "InternalIP",
	}, []string{"GOGC=300"})
	k.Restart(t)
	k.startNode(t)
	return k
}

func statusScheme() *runtime.Scheme {
	scheme := runtime.NewScheme()
	metav1.AddToGroupVersion(scheme, schema.GroupVersion{Version: "v1"})
	return scheme
}

var sharedKube struct {
	sync.Once
	*Kube
}

// SharedKube returns the one cluster of a package whose TestMain is Main. Its tests keep to their own namespaces.
func SharedKube(t testing.TB) *Kube {
	t.Helper()
	sharedKube.Do(func() { sharedKube.Kube = StartKube(suite{t}) })
	if sharedKube.Kube == nil {
		t.Fatalf("the shared cluster did not start")
	}
	return sharedKube.Kube
}

// Restart kills the API server, starts it again and waits until it is ready. Its data stay.
func (k *Kube) Restart(t testing.TB) {
	t.Helper()
	k.Server.Kill()
	k.up.Lock()
	defer k.up.Unlock()
	k.Server.Start()
	k.Server.Await("to be ready", func() error { return k.Client.Get().AbsPath("/readyz").Do(t.Context()).Error() })
}

// PodsVersion returns the resourceVersion that a watch of all pods has reached at most.
func (k *Kube) PodsVersion(t testing.TB) string {
	t.Helper()
	var list metav1.List
	Must(t, k.send(t, &list, func() *rest.Request { return k.Client.Get().AbsPath("/api/v1/pods").Param("limit", "1") }))
	return list.ResourceVersion
}

// WatchExpired reports whether a watch of all pods from that resourceVersion gets 410 Gone.
func (k *Kube) WatchExpired(t testing.TB, version string) bool {
	body, _ := k.Client.Get().AbsPath("/api/v1/pods").Param("watch", "true").Param("resourceVersion", version).Param("timeoutSeconds", "1").DoRaw(t.Context())
	return bytes.Contains(body, []byte(`"code":410`))
}

// Login is what goes into a kubeconfig.
type Login struct {
	// Addr is the API server's, or a proxy's.
	Addr      string
	Token     string
	Namespace string
}

// Admin may do anything.
func (k *Kube) Admin(namespace string) Login {
	return Login{Addr: k.Addr, Token: k.Config.BearerToken, Namespace: namespace}
}

// Kubeconfig writes a kubeconfig whose context is named "e2e", and returns its path.
func (k *Kube) Kubeconfig(t testing.TB, login Login) string {
	t.Helper()
	const name = "e2e"
	text, err := clientcmd.Write(clientcmdapi.Config{
		CurrentContext: name,
		Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: "https://" + login.Addr, CertificateAuthorityData: k.Config.CAData}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {Token: login.Token}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name, Namespace: login.Namespace}},
	})
	Must(t, err)
	return WriteFile(t, "kubeconfig", string(text))
}
