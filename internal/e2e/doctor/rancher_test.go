package doctor_test

import (
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"time"

	"github.com/providerkit/providerkit/internal/testenv/etcdcluster"
)

func (r *rig) setting(name, value string) {
	r.apply(fmt.Sprintf(`{apiVersion: management.cattle.io/v3, kind: Setting, metadata: {name: %s}, value: %q}`, name, value))
}

// deployment has one pod, whose container is in the given state.
func (r *rig) deployment(name string, ready int, state string) {
	const pod = `{automountServiceAccountToken: false, containers: [{name: main, image: example, env: [{name: CATTLE_TOKEN, value: ` + canary + `}]}]}`
	r.apply(fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: %[1]s, namespace: cattle-system},
  spec: {selector: {matchLabels: {app: %[1]s}}, template: {metadata: {labels: {app: %[1]s}}, spec: %[2]s}}, status: {replicas: 1, readyReplicas: %[3]d}}
---
{apiVersion: v1, kind: Pod, metadata: {name: %[1]s-1, namespace: cattle-system, labels: {app: %[1]s}}, spec: %[2]s,
  status: {containerStatuses: [{name: main, image: example, imageID: "", ready: false, restartCount: 4, state: %[4]s}]}}`, name, pod, ready, state))
}

func runningFrom(offset time.Duration) string {
	return fmt.Sprintf("{running: {startedAt: %q}}", time.Now().Add(offset).UTC().Format(time.RFC3339))
}

func expiredCA(r *rig) string {
	ca := etcdcluster.NewCA(r).TLS
	ca.Leaf.NotAfter = time.Now().Add(-time.Minute)
	der, err := x509.CreateCertificate(rand.Reader, ca.Leaf, ca.Leaf, ca.Leaf.PublicKey, ca.PrivateKey)
	must(r, err)
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
}

const crashing = "{waiting: {reason: CrashLoopBackOff, message: token " + canary + "}}"

var rancherTests = map[string]func(*rig){
	"rancher: each fault is found": func(r *rig) {
		workload, ca := r.onPlain(), string(etcdcluster.NewCA(r).CertPEM)
		cluster := func(namespace, labels string) {
			r.apply(fmt.Sprintf(`{apiVersion: cluster.x-k8s.io/v1beta2, kind: Cluster, metadata: {name: prod, namespace: %s, labels: {%s}}}`, namespace, labels))
		}
		serverCA := func(text string) {
			workload.apply(fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, metadata: {name: serverca, namespace: cattle-system}, data: {serverca: %q}}`, text))
		}
		args := []string{"rancher", "--context=plain", "--management-context=hub"}
		const turtles, agent = "Deployment cattle-system/" + turtlesName, "Deployment cattle-system/" + agentName

		cluster("default", "")
		r.setting("cacerts", "")
		r.want(args, "Cluster default/prod: NotMarkedForImport", "Setting cacerts: CACertsEmpty", "Deployment "+turtlesName+": TurtlesNotRunning", agent+": AgentMissing")

		cluster("default", importLabel+`: "true"`)
		r.setting("cacerts", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: []byte(canary)})))
		r.deployment(turtlesName, 0, crashing)
		workload.deployment(agentName, 0, crashing)
		r.wantText(r.want(args, "Setting cacerts: CACertsInvalid", turtles+": TurtlesNotRunning", agent+": AgentFailing"), "CrashLoopBackOff")

		r.setting("cacerts", ca)
		r.deployment(turtlesName, 1, runningFrom(-time.Hour))
		workload.deployment(agentName, 1, runningFrom(0))
		serverCA(string(etcdcluster.NewCA(r).CertPEM))
		r.want(args, turtles+": TurtlesNotRestarted", "ConfigMap cattle-system/serverca: ServerCADiffers")

		r.deployment(turtlesName, 1, runningFrom(time.Hour))
		serverCA("\n" + ca + "\n")
		r.apply(`{apiVersion: v1, kind: Namespace, metadata: {name: fleet, labels: {` + importLabel + `: "true"}}}`)
		cluster("fleet", "")
		r.apply(`{apiVersion: cluster.x-k8s.io/v1beta2, kind: Cluster, metadata: {name: local, namespace: default,
  ownerReferences: [{apiVersion: provisioning.cattle.io/v1, kind: Cluster, name: local, uid: "1"}]}}`)
		r.wantEachRefusalSaid(args)
		r.wantUnchecked(with(args, "-n", "typo"), "no Cluster")

		const crashed = `, lastState: {terminated: {exitCode: 1, startedAt: "2020-01-01T00:00:00Z", finishedAt: "2020-01-01T00:00:05Z", message: ` + canary + `}}`
		workload.deployment(agentName, 1, runningFrom(time.Hour)+crashed) // just started, however slow the test is
		r.wantText(r.want(args, agent+": AgentFailing"), "just crashed")
		workload.deployment(agentName, 1, runningFrom(-time.Hour)+crashed)
		r.want(args)

		r.setting("cacerts", "")
		r.setting("agent-tls-mode", "system-store")
		r.want(args)

		r.wantUnchecked([]string{"rancher"}, "workload cluster")
		r.wantUnchecked([]string{"rancher", "--context=plain"}, "--management-context")
		r.wantUnchecked([]string{"rancher", "--context=nobody"}, "forbidden")
		r.wantUnchecked(with(args, "typo"), `no Cluster "typo"`)
	},

	"rancher: an agent that never started, and a CA that has expired": func(r *rig) {
		r.apply(`{apiVersion: cluster.x-k8s.io/v1beta2, kind: Cluster, metadata: {name: prod, namespace: default, labels: {` + importLabel + `: "true"}}}`)
		r.setting("cacerts", expiredCA(r)+string(etcdcluster.NewCA(r).CertPEM))
		r.deployment(turtlesName, 1, runningFrom(time.Hour))
		const failing, pod = "Deployment cattle-system/" + agentName + ": AgentFailing", "{automountServiceAccountToken: false, containers: [{name: main, image: example}]}"
		agent := func(replicas int, status string) result {
			r.apply(fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: %s, namespace: cattle-system},
  spec: {replicas: %d, selector: {matchLabels: {app: agent}}, template: {metadata: {labels: {app: agent}}, spec: %s}}, status: {%s}}`, agentName, replicas, pod, status))
			return r.want([]string{"rancher"}, failing)
		}
		const events = "describe replicasets,pods --selector=app=agent"
		r.wantText(agent(1, "replicas: 1, readyReplicas: 1"), "it has no pod", events)
		r.wantText(agent(1, `conditions: [{type: ReplicaFailure, status: "True", reason: FailedCreate, message: `+canary+`}]`), "refuses to create", events)
		r.wantText(agent(0, ""), "scale --replicas=1")
		r.apply(`{apiVersion: v1, kind: Pod, metadata: {name: agent-1, namespace: cattle-system, labels: {app: agent}}, spec: ` + pod + `,
  status: {conditions: [{type: PodScheduled, status: "False", reason: Unschedulable}]}}`)
		r.wantText(agent(1, ""), "no Node can take its pod", events)

		r.setting("cacerts", expiredCA(r))
		r.wantText(r.want([]string{"rancher"}, failing, "Setting cacerts: CACertsInvalid"), "has expired")
	},
}
