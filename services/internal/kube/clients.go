package kube

import (
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	batchv1 "k8s.io/api/batch/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/rest"
)

var (
	// Scheme knows the API groups that crashfeed reads or writes.
	Scheme = newScheme()
	// Codecs decodes their objects from protobuf and JSON.
	Codecs = serializer.NewCodecFactory(Scheme)
	// Parameters encodes options for rest.Request.VersionedParams.
	Parameters = runtime.NewParameterCodec(Scheme)
)

func newScheme() *runtime.Scheme {
	scheme := runtime.NewScheme()
	groups := runtime.NewSchemeBuilder(
		corev1.AddToScheme, appsv1.AddToScheme, batchv1.AddToScheme, storagev1.AddToScheme,
		coordinationv1.AddToScheme, authorizationv1.AddToScheme, addArgo)
	utilruntime.Must(groups.AddToScheme(scheme))
	return scheme
}

// Clients holds a client per API group, on one HTTP client. They send protobuf unless the config
// sets a ContentType, and read JSON too.
type Clients struct {
	Core, Coordination, Authorization *rest.RESTClient
}

// NewClients does not limit the request rate unless the config sets QPS, which then holds for each group.
func NewClients(config *rest.Config) (*Clients, error) {
	config = rest.CopyConfig(config)
	if config.QPS == 0 {
		config.QPS = -1
	}
	if config.ContentType == "" {
		config.ContentType = runtime.ContentTypeProtobuf
		config.AcceptContentTypes = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
	}
	config.NegotiatedSerializer = Codecs.WithoutConversion()
	httpClient, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, configError(err)
	}
	var c Clients
	for version, client := range map[schema.GroupVersion]**rest.RESTClient{
		corev1.SchemeGroupVersion:          &c.Core,
		coordinationv1.SchemeGroupVersion:  &c.Coordination,
		authorizationv1.SchemeGroupVersion: &c.Authorization,
	} {
		config.GroupVersion, config.APIPath = &version, "/apis"
		if version.Group == "" {
			config.APIPath = "/api"
		}
		if *client, err = rest.RESTClientForConfigAndClient(config, httpClient); err != nil {
			return nil, fmt.Errorf("client for %s: %w", version, err)
		}
	}
	return &c, nil
}
