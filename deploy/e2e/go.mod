module github.com/crashfeed/crashfeed/deploy/e2e

go 1.26.0

require (
	github.com/crashfeed/crashfeed v0.0.0
	github.com/google/go-cmp v0.7.0
	github.com/nats-io/nats.go v1.56.0
	github.com/redis/go-redis/v9 v9.24.0
	golang.org/x/sync v0.25.0
	k8s.io/api v0.37.2
	k8s.io/apimachinery v0.37.2
	k8s.io/client-go v0.37.2
	k8s.io/klog/v2 v2.140.0
)

replace github.com/crashfeed/crashfeed => ../..
