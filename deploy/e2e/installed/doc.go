// Package installed tests crashfeed as it is deployed, on a cluster or a Docker engine that the user names.
// Its tests have the build tag "installed", and run through make test-cluster and make test-compose.
package installed
