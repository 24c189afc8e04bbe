package sink

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
)

// telegramRules knows the forum -1005, which has topic 7 and was the group -5.
func telegramRules(w http.ResponseWriter, r received) {
	var m telegramMessage
	switch r.decode(&m); {
	case m.Chat == "-5":
		http.Error(w, `{"ok": false, "description": "Bad Request: group chat was upgraded to a supergroup chat",
			"parameters": {"migrate_to_chat_id": -1005}}`, http.StatusBadRequest)
	case m.Chat != "-1005":
		http.Error(w, `{"ok": false, "description": "Bad Request: chat not found"}`, http.StatusBadRequest)
	case m.Topic != 0 && m.Topic != 7:
		http.Error(w, `{"ok": false, "description": "Bad Request: message thread not found"}`, http.StatusBadRequest)
	default:
		fmt.Fprint(w, `{"ok": true, "result": {"message_id": 77}}`)
	}
}

func telegramOf(t *testing.T, keys string) (*standIn, Sender) {
	server := newStandIn(t, telegramRules)
	return server, senderOf(t, "type: telegram, token: '1:token', url: '%s', %s", server.URL, keys)
}

func TestTelegramFollowsAMovedGroup(t *testing.T) {
	opened, resolved := sample()
	server, sender := telegramOf(t, "channel: '-5'")
	var warned warnings
	// The first message was number 3 of the old group, which is another's in the new one.
	handle := send(t, sender, Notice{Event: worsened(opened), Handle: "-5 3", Warn: warned.add})
	if strings.Contains(server.last().body, "reply_parameters") || !strings.Contains(warned.String(), "-1005") {
		t.Errorf("%s; warned of %q", server.last().body, warned)
	}
	send(t, sender, Notice{Event: resolved, Handle: handle})
	if !strings.Contains(server.last().body, `"message_id":77`) {
		t.Error(server.last().body)
	}
	if send(t, sender, Notice{Event: opened}); len(server.all()) != 4 {
		t.Errorf("%d requests for three messages", len(server.all()))
	}
}

func TestTelegramTopics(t *testing.T) {
	opened, _ := sample()
	for _, c := range []struct{ topic, postedIn, requests int }{{7, 7, 1}, {generalTopic, 0, 1}, {9, 0, 2}} {
		server, sender := telegramOf(t, fmt.Sprint("channel: '-1005', topic: ", c.topic))
		var warned warnings
		send(t, sender, Notice{Event: opened, Warn: warned.add})
		var got telegramMessage
		if server.last().decode(&got); got.Topic != c.postedIn || len(server.all()) != c.requests || len(warned) != c.requests-1 {
			t.Errorf("%+v: in topic %d after %d requests; warned of %q", c, got.Topic, len(server.all()), warned)
		}
	}
}

func TestTelegramBlamesAnUnknownChat(t *testing.T) {
	opened, _ := sample()
	_, sender := telegramOf(t, "channel: '-1005'")
	if _, err := sender.Send(t.Context(), Notice{Event: opened, Channel: "@typo"}); !IsPermanent(err) || !failureOf(err).BadChannel {
		t.Errorf("got %#v", err)
	}
}

func TestTelegramEditsItsFirstMessageOnAnEscalation(t *testing.T) {
	opened, _ := sample()
	server, sender := telegramOf(t, "channel: '-1005'")
	send(t, sender, Notice{Event: worsened(opened), Escalates: true, Handle: send(t, sender, Notice{Event: opened})})
	var edit telegramMessage
	if got := server.last(); !got.decode(&edit) || len(server.all()) != 3 || !strings.HasSuffix(got.URL.Path, "/editMessageText") ||
		edit.Edited != 77 || !strings.Contains(edit.Text, "critical") {
		t.Errorf("%s %s", got.URL, got.body)
	}
}
