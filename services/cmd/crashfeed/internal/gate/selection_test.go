package gate

import (
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func manifest(content string) func(*Selection) error {
	return func(s *Selection) error {
		_, err := s.AddManifest("app.yaml", strings.NewReader(content))
		return err
	}
}

const chart = `---
# Source: shop/templates/service.yaml
apiVersion: v1
kind: Service
metadata: {name: cart}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: search
---
apiVersion: batch/v1
kind: Job
metadata:
  name: migrate
  annotations: {helm.sh/hook: pre-upgrade}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: train}
---
apiVersion: v1
kind: Pod
metadata: {name: test}
`

func TestSelection(t *testing.T) {
	name := func(argument string) func(*Selection) error {
		return func(s *Selection) error { return s.AddName(argument) }
	}
	for want, add := range map[string]func(*Selection) error{
		"cart passed": func(s *Selection) error { return s.AddRelease("shop") },
		"cart passed, search passed": func(s *Selection) error {
			must(t, s.AddName("shop/Deployment/cart"))
			return s.AddLabels("tier in (web)")
		},
		"search passed": manifest(chart),
		"app failed":    name("job/app"),

		`found no Deployment crat in namespace shop (did you mean "cart"?)`: name("deploy/crat"),
		"found no StatefulSet cart in namespace shop":                       name("sts/cart"),
		"found no Deployment cart in namespace other":                       manifest(`{"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "cart", "namespace": "other"}}`),
		"with the labels tier=db in namespace shop":                         func(s *Selection) error { return s.AddLabels("tier=db") },
		"of the Helm release shoe in namespace shop":                        func(s *Selection) error { return s.AddRelease("shoe") },
		"--selector is empty":                                               func(s *Selection) error { return s.AddLabels(" ") },
		`"cart" is not TYPE/NAME`:                                           name("cart"),
		`"cronjob/cart" is not TYPE/NAME`:                                   name("cronjob/cart"),
		`"*" is not the name of a namespace`:                                name("*/deploy/cart"),
		"app.yaml:1: a Job has no metadata.name":                            manifest("apiVersion: batch/v1\nkind: Job\nmetadata: {generateName: a-}\n"),
		"or not from kubectl apply -o yaml":                                 manifest("deployment.apps/cart configured\n"),
		"lacks the details; run kubectl apply -o yaml":                      manifest("deployment.apps/cart\n"),
		"app.yaml:1: the lines end with a carriage return alone":            manifest("kind: Job\rmetadata: {name: app}\r---\rkind: Job\rmetadata: {name: b}\r"),
		"(indent with spaces, not tabs)":                                    manifest("kind: Job\nmetadata:\n\tname: app\n"),
		"app.yaml: the manifest is empty":                                   manifest(""),
	} {
		s := newScript()
		job := s.job()
		job.OwnerReferences = []metav1.OwnerReference{{APIVersion: "batch/v1", Kind: "CronJob", Name: "nightly", Controller: new(true)}}
		cart, search := s.deployment("cart"), s.deployment("search")
		for _, m := range []*metav1.ObjectMeta{&job.ObjectMeta, &cart.ObjectMeta} {
			m.Labels["tier"], m.Annotations["meta.helm.sh/release-name"] = "web", "shop"
		}
		search.Labels["tier"] = "web"
		cart.finish()
		search.finish()
		s.endJob(job, batchv1.JobFailed, "")

		options := defaultOptions()
		var report *Report
		err := add(options.Selection)
		if err == nil {
			report, err = s.run(options)
		}
		if err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got the error %q", want, err)
		} else if err == nil {
			wantVerdicts(t, report, strings.Split(want, ", ")...)
		}
	}
}
