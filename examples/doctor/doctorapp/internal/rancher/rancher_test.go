package rancher

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestASettingChangesWhenItsValueIsWritten(t *testing.T) {
	at := func(hour int) *metav1.Time { return &metav1.Time{Time: time.Date(2030, 1, 1, hour, 0, 0, 0, time.UTC)} }
	fields := func(text string) *metav1.FieldsV1 {
		f := &metav1.FieldsV1{}
		if err := f.UnmarshalJSON([]byte(text)); err != nil {
			t.Fatal(err)
		}
		return f
	}
	s := setting{ObjectMeta: metav1.ObjectMeta{CreationTimestamp: *at(1), ManagedFields: []metav1.ManagedFieldsEntry{
		{Time: at(2), FieldsV1: fields(`{"f:value":{}}`)},
		{Time: at(3), FieldsV1: fields(`{"f:default":{}}`)},
	}}}
	if got := s.changed(); !got.Equal(at(2).Time) {
		t.Errorf("got %v, want %v", got, at(2))
	}
}
