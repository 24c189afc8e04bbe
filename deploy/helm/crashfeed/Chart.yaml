apiVersion: v2
name: crashfeed
description: Tells you that a Kubernetes workload crashed, why, and when it recovered
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
home: https://github.com/crashfeed/crashfeed
keywords: [monitoring, alerting, crashes, events]
