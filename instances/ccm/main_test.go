package ccm_test

import (
	"os"
	"testing"

	"github.com/go-logr/logr"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/klog/v2"
)

func TestMain(m *testing.M) {
	klog.SetLogger(logr.Discard())
	// One of these sleeps by the real clock's last error, which fake time is decades behind.
	utilruntime.ErrorHandlers = nil
	os.Exit(m.Run())
}
