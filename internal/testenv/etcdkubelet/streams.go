package etcdkubelet

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/httpstream"      //nolint:staticcheck // Its successor is newer than our floor.
	"k8s.io/apimachinery/pkg/util/httpstream/spdy" //nolint:staticcheck // Likewise.
	"k8s.io/apimachinery/pkg/util/remotecommand"

	"github.com/providerkit/providerkit/etcdclean"
)

// serve upgrades a request, and calls f with the n streams that the client opens, by type.
// The context ends when the client leaves or the test does.
func (k *kubelet) serve(w http.ResponseWriter, r *http.Request, protocol string, n int, f func(context.Context, map[string]httpstream.Stream)) {
	if _, err := httpstream.Handshake(r, w, []string{protocol}); err != nil {
		return
	}
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	opened := make(chan httpstream.Stream, n)
	conn := spdy.NewResponseUpgrader().UpgradeResponse(w, r, func(s httpstream.Stream, replied <-chan struct{}) error {
		go func() {
			<-replied
			opened <- s
		}()
		return nil
	})
	if conn == nil {
		return
	}
	defer conn.Close()
	go func() {
		defer cancel()
		select {
		case <-conn.CloseChan():
		case <-k.closing:
		}
	}()

	streams := map[string]httpstream.Stream{}
	for range n {
		select {
		case s := <-opened:
			streams[s.Headers().Get(corev1.StreamType)] = s
		case <-ctx.Done():
			return
		}
	}
	f(ctx, streams)
	for _, s := range streams {
		_ = s.Close()
	}
	// Closing the connection first could reset streams that the client has yet to read.
	<-ctx.Done()
}

func (k *kubelet) portForward(w http.ResponseWriter, r *http.Request) {
	k.serve(w, r, "portforward.k8s.io", 2, func(ctx context.Context, streams map[string]httpstream.Stream) {
		data, problems := streams[corev1.StreamTypeData], streams[corev1.StreamTypeError]
		port := data.Headers().Get(corev1.PortHeader)
		_, address, listens := strings.Cut(map[string]string{"2379": k.member.ClientURL, "2381": k.member.MetricsURL}[port], "://")
		if !listens {
			_, _ = fmt.Fprintf(problems, "error forwarding port %s: connection refused", port)
			return
		}
		etcd, err := net.Dial("tcp", address)
		if err != nil {
			_, _ = fmt.Fprintf(problems, "error forwarding port %s: %v", port, err)
			return
		}
		context.AfterFunc(ctx, func() { _ = etcd.Close() })
		go func() {
			_, _ = io.Copy(etcd, data)
			_ = etcd.Close()
		}()
		_, _ = io.Copy(data, etcd)
	})
}

func (k *kubelet) exec(w http.ResponseWriter, r *http.Request) {
	if !k.member.Running() {
		http.Error(w, `container not found ("etcd")`, http.StatusInternalServerError)
		return
	}
	query, n := r.URL.Query(), 1
	for _, param := range []string{corev1.ExecStdinParam, corev1.ExecStdoutParam, corev1.ExecStderrParam} {
		if query.Get(param) == "1" {
			n++
		}
	}
	k.serve(w, r, remotecommand.StreamProtocolV4Name, n, func(ctx context.Context, streams map[string]httpstream.Stream) {
		args, err := k.translate(query[corev1.ExecCommandParam])
		if err == nil {
			cmd := exec.CommandContext(ctx, filepath.Join(k.cluster.Release.Dir, "etcdctl"), args...)
			cmd.Env = []string{"GOMAXPROCS=1", "GOGC=off"}
			cmd.Stdout, cmd.Stderr = streams[corev1.StreamTypeStdout], streams[corev1.StreamTypeStderr]
			err = cmd.Run()
		}
		_ = json.NewEncoder(streams[corev1.StreamTypeError]).Encode(exitStatus(err))
	})
}

// translate does what the container's mounts and network would. It lets etcdctl reach this cluster only.
func (k *kubelet) translate(command []string) ([]string, error) {
	if len(command) == 0 || command[0] != "etcdctl" {
		return nil, errors.New("executable file not found in $PATH")
	}
	c := k.cluster
	files := map[string]string{
		"/etc/kubernetes/pki/etcd/ca.crt":                 c.CA.CertFile,
		"/etc/kubernetes/pki/etcd/healthcheck-client.crt": c.Client.CertFile,
		"/etc/kubernetes/pki/etcd/healthcheck-client.key": c.Client.KeyFile,
	}
	if c.Distribution == etcdclean.RKE2 {
		files = map[string]string{
			"/var/lib/rancher/rke2/server/tls/etcd/server-ca.crt":     c.CA.CertFile,
			"/var/lib/rancher/rke2/server/tls/etcd/server-client.crt": c.Client.CertFile,
			"/var/lib/rancher/rke2/server/tls/etcd/server-client.key": c.Client.KeyFile,
		}
	}
	subnet := "https://" + k.member.IP[:strings.LastIndex(k.member.IP, ".")+1]

	var args []string
	aimed := false
	for _, arg := range command[1:] {
		switch flag, value, _ := strings.Cut(arg, "="); flag {
		case "--cacert", "--cert", "--key":
			if files[value] == "" {
				return nil, fmt.Errorf("open %s: no such file or directory", value)
			}
			arg = flag + "=" + files[value]
		case "--endpoints":
			if value == "https://127.0.0.1:2379" {
				value = k.member.ClientURL
			}
			arg, aimed = flag+"="+value, strings.HasPrefix(value, subnet) && !strings.Contains(value, ",")
		}
		args = append(args, arg)
	}
	if !aimed {
		return nil, errors.New("the stand-in kubelet needs --endpoints=URL, with one URL of this cluster")
	}
	return args, nil
}

func exitStatus(err error) metav1.Status {
	if err == nil {
		return metav1.Status{Status: metav1.StatusSuccess}
	}
	status := metav1.Status{Status: metav1.StatusFailure, Message: err.Error()}
	var exit *exec.ExitError
	if errors.As(err, &exit) && exit.ExitCode() > 0 {
		status.Reason = remotecommand.NonZeroExitCodeReason
		status.Details = &metav1.StatusDetails{Causes: []metav1.StatusCause{{Type: remotecommand.ExitCodeCauseType, Message: strconv.Itoa(exit.ExitCode())}}}
	}
	return status
}
