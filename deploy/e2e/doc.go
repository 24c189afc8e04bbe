// Package e2e tests crashfeed's programs from outside, against real servers. Run it with make test-e2e.
package e2e
