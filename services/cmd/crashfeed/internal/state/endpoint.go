package state

import (
	"crypto/sha256"
	"fmt"

	"k8s.io/client-go/rest"
)

// Endpoint names the way to a cluster by its address and certificate authority. It needs no answer from the cluster.
func Endpoint(config *rest.Config) string {
	return fmt.Sprintf("%.6x", sha256.Sum256(append([]byte(config.Host), config.CAData...)))
}
