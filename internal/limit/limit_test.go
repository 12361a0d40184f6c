package limit

import (
	"io"
	"strings"
	"testing"
)

func TestReaderAcceptsTheLimitAndRefusesOneByteMore(t *testing.T) {
	if got, err := io.ReadAll(Reader(strings.NewReader("1234"), "test", 4)); err != nil || string(got) != "1234" {
		t.Errorf("at the limit: %q, %v", got, err)
	}
	_, err := io.ReadAll(Reader(strings.NewReader("12345"), "test", 4))
	if err == nil || err.Error() != "over the test limit of 4 bytes" {
		t.Errorf("past the limit: %v", err)
	}
}
