package wire

import (
	"strings"
	"testing"
)

func TestAGapARepeatAndJunkAreRefused(t *testing.T) {
	var sender, receiver Stream
	var messages [3][]byte
	for i := range messages {
		messages[i], _ = sender.Encode(&Up{Ready: true})
	}
	var up Up
	if err := receiver.Decode(messages[0], &up); err != nil || !up.Ready {
		t.Fatalf("the first message: %+v, %v", up, err)
	}
	for data, want := range map[string]string{
		string(messages[2]):     "message 3 arrived where 2 was due",
		string(messages[0]):     "message 1 arrived where 2 was due",
		string(messages[1][:3]): "malformed",
		"\xa1\x18\x63\x00":      "malformed",
	} {
		if err := receiver.Decode([]byte(data), &Up{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestAnOversizedMessageIsNotSent(t *testing.T) {
	if _, err := new(Stream).Encode(&Up{Error: strings.Repeat("x", MaxBytes)}); err == nil {
		t.Fatal("it was encoded")
	}
}
