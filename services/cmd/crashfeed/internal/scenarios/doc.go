// Package scenarios has only tests. They take Kubernetes objects through the watcher's joins and the classifier's rules,
// for the diagnoses in which the two must agree.
package scenarios
