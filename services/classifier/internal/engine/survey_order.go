package engine

import (
	"cmp"
	"path"
	"slices"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/pkg/event"
	"github.com/crashfeed/crashfeed/services/internal/outage"
	"github.com/crashfeed/crashfeed/services/internal/snapshot"
)

// RootsFirst gives each finding its outage, and sorts them. Those that are active lead. Among them come first the roots
// that others fail because of, and then the rest by severity. Of equals, one that is explained and is nobody's victim leads.
func RootsFirst(findings []Finding) []Finding {
	incidents := make([]*event.Incident, len(findings))
	for i, f := range findings {
		incidents[i] = &event.Incident{
			ID: f.id(), About: event.About{Namespace: f.Namespace, Workload: f.Workload, Cause: f.Cause}, State: event.Open,
			OpenedAt: f.since, Pods: event.Pods{Ready: f.ready}, Diagnosis: f.Diagnosis,
		}
	}
	links, victim, blamed := map[string]*client.OutageLink{}, map[string]bool{}, map[string]bool{}
	for _, o := range outage.Group(incidents) {
		link := o.Link()
		for _, m := range o.Members {
			links[m.ID], victim[m.ID], blamed[m.Via] = &link, m.Via != "", true
		}
	}
	// adrift holds the namespaces with a crash that may be any server's fault: many drivers do not say which one they lack.
	adrift := map[string]bool{}
	for i, f := range findings {
		findings[i].Outage = links[f.id()]
		if f.Active && (f.lacksServer() && f.Diagnosis.Culprit.Name == "" || f.Diagnosis == nil && f.Cause == event.AbnormalExit && !f.backing) {
			adrift[f.Namespace] = true
		}
	}
	isRoot := func(f Finding) bool {
		// The clients of a broken Service blame that, and not the workload behind it.
		named := blamed[f.id()] || f.Cause == serviceUnreachable && f.Outage != nil
		likely := f.backing && adrift[f.Namespace] && !f.lacksServer() && (f.Diagnosis != nil || f.ready == 0)
		return (named || likely) && !victim[f.id()]
	}
	slices.SortStableFunc(findings, func(a, b Finding) int {
		return cmp.Or(first(a.Active, b.Active), first(isRoot(a), isRoot(b)), b.Severity.Rank()-a.Severity.Rank(),
			first(a.Diagnosis != nil, b.Diagnosis != nil), first(!victim[a.id()], !victim[b.id()]), first(!a.lacksServer(), !b.lacksServer()))
	})
	return findings
}

// lacksServer reports whether a finding blames a server that was not traced to a workload.
func (f Finding) lacksServer() bool {
	return f.Diagnosis != nil && f.Diagnosis.Culprit.Kind == event.KindEndpoint
}

// backingPorts are those of SQL Server, Oracle, ZooKeeper, MySQL, NATS, PostgreSQL, AMQP, Redis, Nacos, Cassandra, Kafka, Elasticsearch and MongoDB.
var backingPorts = []int32{1433, 1521, 2181, 3306, 4222, 5432, 5672, 6379, 8848, 9042, 9092, 9200, 27017}

func isBacking(w *snapshot.Workload) bool {
	return w != nil && slices.ContainsFunc(w.Services, func(s snapshot.Service) bool {
		return slices.ContainsFunc(s.Ports, func(p snapshot.ServicePort) bool { return slices.Contains(backingPorts, p.Number) })
	})
}

// id stands in for an incident's, which nobody could look up after a scan.
func (f Finding) id() string {
	id := path.Join(f.Namespace, f.Workload.Kind, f.Workload.Name)
	if f.Cause == serviceUnreachable {
		return id + "/service" // Its pods may have a finding too.
	}
	return id
}

// first orders what is true before what is not.
func first(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}
