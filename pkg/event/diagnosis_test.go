package event

import "testing"

func TestDiagnosisWithoutLogs(t *testing.T) {
	db, endpoint := Culprit{Kind: "StatefulSet", Namespace: "data", Name: "db"}, Culprit{Kind: KindEndpoint, Name: "db.example:5432"}
	for culprit, want := range map[Culprit]Culprit{db: db, endpoint: {Kind: KindEndpoint}} {
		d := Diagnosis{Reason: DependencyOverloaded, Detail: "db.example:5432", Culprit: culprit, Summary: "It is full.", FromLog: true}
		if got := d.WithoutLogs(); *got != (Diagnosis{Reason: d.Reason, Culprit: want, FromLog: true}) || d.Detail == "" {
			t.Errorf("got %+v, and left %+v", got, d)
		}
		if d.FromLog = false; *d.WithoutLogs() != d {
			t.Errorf("one that no log led to became %+v", d.WithoutLogs())
		}
	}
	if (*Diagnosis)(nil).WithoutLogs() != nil {
		t.Error("nil became a diagnosis")
	}
}

func TestWhereHidesTheDiagnosisOfOtherPods(t *testing.T) {
	inc := (&Incident{Causes: []Cause{AbnormalExit}}).Of([]Part{
		{Labels: map[string]string{"tenant": "acme"}, Cause: AbnormalExit, Diagnosis: &Diagnosis{Reason: LoginRefused}},
		{Labels: map[string]string{"tenant": "globex"}, Cause: AbnormalExit},
	})
	for tenant, want := range map[string]bool{"acme": true, "globex": false} {
		view, _ := inc.Where(func(labels map[string]string) bool { return labels["tenant"] == tenant })
		if (view.Diagnosis != nil) != want {
			t.Errorf("%s sees %+v", tenant, view.Diagnosis)
		}
	}
	if inc.Of(nil).Diagnosis != nil {
		t.Error("no part has a diagnosis")
	}
}
