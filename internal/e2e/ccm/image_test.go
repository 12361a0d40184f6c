package ccm_test

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/providerkit/providerkit/internal/testenv"
	"github.com/providerkit/providerkit/internal/testenv/apiserver"
)

const version = "v1.2.3"

// staticBinary links the C library in. To build without cgo, as a release does, would compile every dependency again.
func staticBinary(t *testing.T) string {
	if runtime.GOOS != "linux" {
		return testenv.Build(t, "examples/ccm")
	}
	binary := filepath.Join(testenv.Root(), "bin", "test", "ccm-static")
	output(t, "go", "build", "-buildvcs=false", "-o", binary,
		"-ldflags=-s -w -linkmode external -extldflags -static -X github.com/providerkit/providerkit/internal/buildinfo.version="+version, "./examples/ccm")
	return binary
}

func needChroot(t *testing.T) {
	if runtime.GOOS != "linux" || os.Geteuid() != 0 {
		testenv.Missing(t, "root on Linux")
	}
}

// packImage returns the folder of an OCI layout.
func packImage(t *testing.T, binary string) string {
	needChroot(t)
	archive := filepath.Join(t.TempDir(), "ccm.oci.tar")
	output(t, testenv.Build(t, "examples/ccm/image"), "-o", archive, "-version", version, binary)
	return untar(t, archive)
}

func untar(t *testing.T, archive string) string {
	dir := t.TempDir()
	output(t, "tar", "-xf", archive, "-C", dir)
	must(t, os.Chmod(dir, 0o755))
	return dir
}

// A container is an image's file system, and what a runtime takes from its config.
type container struct {
	root     string
	emulator []string
	Config   struct {
		Entrypoint, Env []string
		User            string
	}
}

// unpack finds an architecture's file system as a runtime does.
func (r *run) unpack(layout, arch string) *container {
	type descriptor struct {
		Digest   string
		Size     int
		Platform struct{ Architecture string }
	}
	type manifest struct {
		Manifests, Layers []descriptor
		Config            descriptor
	}
	blob := func(d descriptor) string {
		path := filepath.Join(layout, "blobs", strings.Replace(d.Digest, ":", "/", 1))
		data, err := os.ReadFile(path)
		if err != nil || len(data) != d.Size || fmt.Sprintf("sha256:%x", sha256.Sum256(data)) != d.Digest {
			r.Fatalf("the blob is not %+v: %v", d, err)
		}
		return path
	}
	decode := func(path string) (m manifest) {
		must(r.T, json.Unmarshal([]byte(r.read(path)), &m))
		return m
	}
	images := decode(blob(decode(filepath.Join(layout, "index.json")).Manifests[0])).Manifests
	i := slices.IndexFunc(images, func(d descriptor) bool { return d.Platform.Architecture == arch })
	if i < 0 {
		r.Fatalf("there is no image for %s", arch)
	}
	image := decode(blob(images[i]))
	c := &container{root: untar(r.T, blob(image.Layers[0]))}
	must(r.T, json.Unmarshal([]byte(r.read(blob(image.Config))), c))
	if arch != runtime.GOARCH {
		name := map[string]string{"amd64": "x86_64", "arm64": "aarch64", "ppc64le": "ppc64le"}[arch]
		output(r.T, "cp", testenv.Tool(r, "qemu/qemu-"+name+"-static"), filepath.Join(c.root, "qemu"))
		c.emulator = []string{"/qemu"}
	}
	return c
}

// clone returns a container of its own. Linking the files saves unpacking the binary again.
func (c *container) clone(t *testing.T) *container {
	own := *c
	own.root, own.Config.Env = t.TempDir(), slices.Clone(c.Config.Env)
	output(t, "cp", "-al", c.root+"/.", own.root)
	must(t, os.Chmod(own.root, 0o755))
	return &own
}

// mount copies the files beside a config file into the container, and returns the folder that holds them.
func (r *run) mount(c *container, config, as string) string {
	from, to := filepath.Dir(config), filepath.Dir(as)
	files, err := os.ReadDir(from)
	must(r.T, err)
	for _, f := range files {
		text := strings.ReplaceAll(r.read(filepath.Join(from, f.Name())), from, to)
		if f.Name() == filepath.Base(config) {
			r.write(filepath.Join(c.root, as), text)
		} else {
			r.write(filepath.Join(c.root, to, f.Name()), text)
		}
	}
	return filepath.Join(c.root, to)
}

// mountAccount makes the container a Pod of that cluster.
func (r *run) mountAccount(c *container, on *apiserver.Server, namespace, account string) {
	for name, text := range map[string]string{"token": r.token(on, namespace, account), "ca.crt": string(on.Config.CAData), "namespace": namespace} {
		r.write(filepath.Join(c.root, "var/run/secrets/kubernetes.io/serviceaccount", name), text)
	}
	host, port, err := net.SplitHostPort(strings.Trim(strings.TrimPrefix(on.Config.Host, "https:"), "/"))
	must(r.T, err)
	c.Config.Env = append(c.Config.Env, "KUBERNETES_SERVICE_HOST="+host, "KUBERNETES_SERVICE_PORT="+port)
}

// command takes a Pod's command, which may be empty, and its runAsUser, which may be 0 for the image's.
func (c *container) command(t *testing.T, command string, user uint32, args ...string) *exec.Cmd {
	argv := c.Config.Entrypoint
	if command != "" {
		argv = []string{command}
	}
	for _, dir := range filepath.SplitList(strings.TrimPrefix(c.Config.Env[0], "PATH=")) {
		if _, err := os.Lstat(filepath.Join(c.root, dir, argv[0])); err == nil && !filepath.IsAbs(argv[0]) {
			argv = []string{filepath.Join(dir, argv[0])}
		}
	}
	if user == 0 && c.Config.User != "" {
		_, err := fmt.Sscanf(c.Config.User, "%d", &user)
		must(t, err)
	}
	argv = slices.Concat(c.emulator, argv, args)
	return &exec.Cmd{
		Path: argv[0], Args: argv, Env: c.Config.Env, Dir: "/",
		SysProcAttr: &syscall.SysProcAttr{Chroot: c.root, Credential: &syscall.Credential{Uid: user, Gid: user}},
	}
}

func (c *container) wantVersion(t *testing.T, arch string) {
	out, err := c.command(t, "", 65532, "--version").CombinedOutput()
	if err != nil || !strings.HasPrefix(string(out), "providerkit "+version+" ") || !strings.Contains(string(out), "linux/"+arch) {
		t.Errorf("--version: %v: %s", err, out)
	}
}

// It compiles every dependency three times.
func TestTheReleasedImageOnEveryArchitecture(t *testing.T) {
	testenv.Slow(t)
	needChroot(t)
	archive := filepath.Join(t.TempDir(), "ccm.oci.tar")
	output(t, filepath.Join(testenv.Root(), "hack/image.sh"), archive, version)
	layout, s := untar(t, archive), &stage{Server: apiserver.Start(t)}
	for _, arch := range []string{"amd64", "arm64", "ppc64le"} {
		s.run(t, arch+"/version", func(r *run) { r.unpack(layout, arch).wantVersion(r.T, arch) })
		s.run(t, arch+"/node", func(r *run) { stockNutanix(r, r.unpack(layout, arch)) })
	}
}
