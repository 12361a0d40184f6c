package rancher

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/providerkit/providerkit/examples/doctor/doctorapp/internal/cluster"
	"github.com/providerkit/providerkit/examples/doctor/doctorapp/internal/report"
)

const (
	turtlesName    = "rancher-turtles-controller-manager"
	agentName      = "cattle-cluster-agent"
	agentNamespace = "cattle-system"
)

// A deployment is a Deployment with its pods.
type deployment struct {
	appsv1.Deployment
	pods []corev1.Pod
}

// findDeployment returns nil if there is none of that name. An empty namespace stands for all.
func findDeployment(ctx context.Context, c *cluster.Cluster, namespace, name string) (*deployment, error) {
	found, err := c.AppsV1().Deployments(namespace).List(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + name})
	if err != nil || len(found.Items) == 0 {
		return nil, err
	}
	// An upgrade can leave an idle one behind in the former namespace.
	o := slices.MaxFunc(found.Items, func(a, b appsv1.Deployment) int { return int(a.Status.ReadyReplicas - b.Status.ReadyReplicas) })
	pods, err := c.CoreV1().Pods(o.Namespace).List(ctx, metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(o.Spec.Selector)})
	if err != nil {
		return nil, err
	}
	return &deployment{o, slices.DeleteFunc(pods.Items, func(p corev1.Pod) bool { return p.DeletionTimestamp != nil })}, nil
}

func (o *deployment) String() string { return "Deployment " + cluster.Key(o.ObjectMeta) }

// trouble says why no pod serves, or is "" if one does. It leaves out messages: a container's last
// words, in which the agent prints its environment, and an admission webhook's, which can quote it.
func (o *deployment) trouble() string {
	switch {
	case *o.Spec.Replicas == 0:
		return "it is scaled to zero"
	case len(o.pods) == 0 && slices.ContainsFunc(o.Status.Conditions, isReplicaFailure):
		return "it has no pod, because the API server refuses to create one, as under a quota or Pod Security"
	case len(o.pods) == 0: // whatever its status says, which can be stale
		return "it has no pod"
	case o.Status.ReadyReplicas > 0:
		return o.crashLoop()
	}
	for _, pod := range o.pods {
		if slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Reason == corev1.PodReasonUnschedulable }) {
			return fmt.Sprintf("no Node can take its pod %s", pod.Name)
		}
		for _, c := range pod.Status.ContainerStatuses {
			if c.State.Waiting != nil {
				return fmt.Sprintf("its pod %s is in %s, after %s", pod.Name, c.State.Waiting.Reason, report.Count(int(c.RestartCount), "restart"))
			}
		}
	}
	return "none of its pods is ready"
}

func isReplicaFailure(c appsv1.DeploymentCondition) bool {
	return c.Type == appsv1.DeploymentReplicaFailure && c.Status == corev1.ConditionTrue
}

// failing is the finding for a deployment in trouble. readLog is the fix if there is a log to read.
func (o *deployment) failing(c *cluster.Cluster, reason, readLog string) report.Finding {
	f := report.Finding{Object: o.String(), Reason: reason, Cause: o.trouble()}
	hasRun := func(pod corev1.Pod) bool {
		return slices.ContainsFunc(pod.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool { return c.State.Waiting == nil || c.RestartCount > 0 })
	}
	switch {
	case *o.Spec.Replicas == 0:
		f.Fix, f.Command = "scale it up", o.kubectl(c, "scale", "--replicas=1")
	case slices.ContainsFunc(o.pods, hasRun):
		f.Fix, f.Command = readLog, o.kubectl(c, "logs")
	default:
		f.Fix = "read the events of its ReplicaSets and pods"
		f.Command = c.Kubectl("-n", o.Namespace, "describe", "replicasets,pods", "--selector="+metav1.FormatLabelSelector(o.Spec.Selector))
	}
	return f
}

// crashLoop finds pods that all keep crashing: one with no readiness probe is ready between its crashes.
func (o *deployment) crashLoop() (cause string) {
	const brief = 2 * time.Minute
	for _, pod := range o.pods {
		i := slices.IndexFunc(pod.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool {
			last, now := c.LastTerminationState.Terminated, c.State.Running
			return c.RestartCount > 1 && last != nil && last.ExitCode != 0 && last.FinishedAt.Sub(last.StartedAt.Time) < brief &&
				(now == nil || time.Since(now.StartedAt.Time) < brief)
		})
		if i < 0 {
			return ""
		}
		cause = fmt.Sprintf("its pod %s has just crashed again, after %s", pod.Name, report.Count(int(pod.Status.ContainerStatuses[i].RestartCount), "restart"))
	}
	return cause
}

// runningSince is when its oldest running container started, or zero.
func (o *deployment) runningSince() (since time.Time) {
	for _, pod := range o.pods {
		for _, c := range pod.Status.ContainerStatuses {
			if r := c.State.Running; r != nil && (since.IsZero() || r.StartedAt.Time.Before(since)) {
				since = r.StartedAt.Time
			}
		}
	}
	return since
}

func (o *deployment) kubectl(c *cluster.Cluster, verb ...string) string {
	return c.Kubectl(slices.Concat([]string{"-n", o.Namespace}, verb, []string{"deployment/" + o.Name})...)
}

func (d *diagnosis) checkTurtles(ctx context.Context, c *cluster.Cluster, cacertsChanged time.Time) error {
	o, err := findDeployment(ctx, c, "", turtlesName)
	switch {
	case err != nil:
		return err
	case o == nil:
		d.Find(report.Finding{Object: "Deployment " + turtlesName, Reason: "TurtlesNotRunning", Cause: "no namespace has it", Fix: "install Rancher Turtles"})
	case o.trouble() != "":
		d.Find(o.failing(c, "TurtlesNotRunning", "read its log"))
	case !o.runningSince().IsZero() && o.runningSince().Before(cacertsChanged):
		d.Find(report.Finding{
			Object: o.String(), Reason: "TurtlesNotRestarted", Fix: "restart it", Command: o.kubectl(c, "rollout", "restart"),
			Cause: fmt.Sprintf("it has run since %s, and still holds cacerts as it was before the change at %s",
				o.runningSince().UTC().Format(time.RFC3339), cacertsChanged.UTC().Format(time.RFC3339)),
		})
	default:
		d.Show(report.Subject{Object: o.String(), Summary: "is running"})
	}
	return nil
}

func (d *diagnosis) checkAgent(ctx context.Context, c *cluster.Cluster) error {
	o, err := findDeployment(ctx, c, agentNamespace, agentName)
	switch {
	case err != nil:
		return err
	case o == nil && !d.SeparateManagement():
		return errors.New("it runs in the workload cluster; name that with --context, and Rancher's with --management-context")
	case o == nil:
		d.Find(report.Finding{
			Object: "Deployment " + agentNamespace + "/" + agentName, Reason: "AgentMissing", Cause: "it does not exist, so the import has not reached this cluster",
			Fix: "mend the other findings; then read Turtles' log",
		})
	case o.trouble() != "":
		f := o.failing(c, "AgentFailing", "read its log: the cluster must resolve Rancher's name, reach it over HTTPS, and trust its certificate")
		f.Cause += `, so Rancher shows "Waiting for agent"`
		d.Find(f)
	default:
		d.Show(report.Subject{Object: o.String(), Summary: "is running"})
	}
	return nil
}

func (d *diagnosis) checkServerCA(ctx context.Context, c *cluster.Cluster, trusted []*x509.Certificate) error {
	cm, err := c.CoreV1().ConfigMaps(agentNamespace).Get(ctx, "serverca", metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil // the agent then takes the chain from Rancher
	} else if err != nil {
		return err
	}
	var text []byte
	for _, value := range cm.Data {
		text = append(text, value+"\n"...)
	}
	f := report.Finding{
		Object: "ConfigMap " + cluster.Key(cm.ObjectMeta), Reason: "ServerCADiffers",
		Fix: "put the chain from cacerts in it, then restart the agent", Command: c.Kubectl("-n", agentNamespace, "edit", "configmap", cm.Name),
	}
	have, err := parseCertificates(text)
	lacking := slices.IndexFunc(trusted, func(cert *x509.Certificate) bool { return !slices.ContainsFunc(have, cert.Equal) })
	switch {
	case err != nil:
		f.Cause = "it cannot be parsed: " + err.Error()
	case lacking >= 0:
		f.Cause = fmt.Sprintf("it lacks the certificate %q, which is in Rancher's cacerts", trusted[lacking].Subject)
	default:
		d.Show(report.Subject{Object: f.Object, Summary: "holds " + report.Count(len(have), "certificate")})
		return nil
	}
	d.Find(f)
	return nil
}
