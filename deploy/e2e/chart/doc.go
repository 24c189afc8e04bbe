// Package chart tests what the Helm chart renders, and the alerts and the dashboard. It needs helm and promtool.
package chart
