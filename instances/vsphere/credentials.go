package vsphere

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/driverkit"
)

const defaultSecretsDirectory = "/etc/cloud/secrets"

// A credentialSource is every place where the file says that one vCenter's credentials may be.
type credentialSource struct {
	host              string
	namespace, secret string
	directory         string
	inline            Credentials
}

func newCredentialSource(host string, own, global section) credentialSource {
	get := func(key string) string { return cmp.Or(own[key], global[key]).text }
	s := credentialSource{
		host: host, namespace: get("secret-namespace"), secret: get("secret-name"),
		inline: Credentials{Username: get("user"), Password: get("password")},
	}
	if namesSecret(own) {
		return s
	}
	// As in cloud-provider-vsphere, half of a Secret's name does not override a whole one.
	if namesSecret(global) {
		s.namespace, s.secret = global["secret-namespace"].text, global["secret-name"].text
	}
	if s.directory = global["secrets-directory"].text; s.directory == "" {
		if info, err := os.Stat(defaultSecretsDirectory); err == nil && info.IsDir() {
			s.directory = defaultSecretsDirectory
		}
	}
	return s
}

func namesSecret(s section) bool {
	return s["secret-name"].text != "" && s["secret-namespace"].text != ""
}

func (s credentialSource) hasSecret() bool { return s.secret != "" && s.namespace != "" }

func (s credentialSource) check() error {
	switch {
	case s.hasSecret() || s.directory != "" || s.inline.complete():
		return nil
	case s.secret != "":
		return errors.New("secret-name (secretName) needs a secret-namespace (secretNamespace)")
	case s.inline.Username != "":
		return errors.New("user needs a password")
	}
	return errors.New("it has no credentials; set user and password, or secret-name and secret-namespace (secretName, secretNamespace)")
}

func (c Credentials) complete() bool {
	return c.SessionManagerURL != "" || (c.Username != "" && c.Password != "")
}

// reader returns a callback that takes the first source that has credentials for the host.
func (s credentialSource) reader(secrets instances.Secrets) func(context.Context) (Credentials, error) {
	type store struct {
		name string
		read func(context.Context) (map[string][]byte, error)
	}
	var stores []store
	if s.directory != "" {
		stores = append(stores, store{"the secrets directory " + s.directory, func(context.Context) (map[string][]byte, error) {
			return readDirectory(s.directory)
		}})
	}
	if s.hasSecret() {
		stores = append(stores, store{"Secret " + s.namespace + "/" + s.secret, func(ctx context.Context) (map[string][]byte, error) {
			if secrets == nil {
				return nil, errors.New("LoadOptions.Secrets is nil, so no Secret can be read")
			}
			return secrets.Secret(ctx, s.namespace, s.secret)
		}})
	}
	return func(ctx context.Context) (Credentials, error) {
		var failures []error
		for _, store := range stores {
			data, err := store.read(ctx)
			if err == nil {
				if creds := credentialsFor(s.host, data); creds.complete() {
					return creds, nil
				}
				err = fmt.Errorf("want the keys %[1]s.username and %[1]s.password, or %[1]s.vc-session-manager-url, "+
					"or a server_<x> that holds %[1]s with username_<x> and password_<x>", s.host)
			}
			failures = append(failures, fmt.Errorf("%s: %w", store.name, err))
		}
		if s.inline.complete() {
			return s.inline, nil
		}
		return Credentials{}, errors.Join(failures...)
	}
}

// credentialsFor picks one vCenter's keys out of a Secret.
func credentialsFor(host string, data map[string][]byte) Credentials {
	value := func(key string) string { return driverkit.Secret(data[key]) }
	// A Secret's key cannot hold the colons of an IPv6 address, hence this second form.
	for _, key := range slices.Sorted(maps.Keys(data)) {
		if id, ok := strings.CutPrefix(key, "server_"); ok {
			if server, _ := driverkit.ParseHost(value(key)); strings.EqualFold(server, host) {
				return Credentials{Username: value("username_" + id), Password: value("password_" + id)}
			}
		}
	}
	return Credentials{
		Username: value(host + ".username"), Password: value(host + ".password"),
		SessionManagerURL: value(host + ".vc-session-manager-url"), SessionManagerToken: value(host + ".vc-session-manager-token"),
	}
}

// readDirectory reads a mounted Secret.
func readDirectory(dir string) (map[string][]byte, error) {
	// The kubelet swaps this link in one step, so going through it once never mixes two versions.
	if current, err := filepath.EvalSymlinks(filepath.Join(dir, "..data")); err == nil {
		dir = current
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	data := map[string][]byte{}
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
			continue
		}
		if data[entry.Name()], err = os.ReadFile(path); err != nil {
			return nil, err
		}
	}
	return data, nil
}
