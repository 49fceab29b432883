package cluster

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/readiness"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// Limits on the evidence that is gathered. A rollback may be waiting meanwhile.
const (
	evidenceTime = 5 * time.Second
	maxEvents    = 5
	maxLogKept   = 64 << 10
)

// CrashLines is how much of its log is shown for a pod that has failed.
const CrashLines = 25

// UnreadLog begins what Log has in place of a log that cannot be read.
const UnreadLog = "(the log cannot be read: "

// lostLog begins the kubelet's answer for the log of a container that has been removed.
const lostLog = "unable to retrieve container logs"

// addEvidence adds the warning events and the log that lie behind a verdict to a
// cause. Whatever cannot be read is left out.
func (c *Client) addEvidence(ctx context.Context, cause *report.Cause, key manifest.Key, v readiness.Verdict) {
	pod := manifest.NewKey(manifest.Pod, key.Namespace, v.Pod)
	readsLog := v.Container != "" && cause.Log == ""
	if readsLog {
		cause.Log = c.Log(ctx, pod, v.Container, CrashLines)
	}
	ctx, cancel := context.WithTimeout(ctx, evidenceTime)
	defer cancel()
	involved := []manifest.Key{key}
	if v.Pod != "" {
		involved = append(involved, pod)
		s, _ := c.Look(ctx, pod)
		p, ok := s.Object.(*corev1.Pod)
		if ok && !readsLog && cause.Log == "" {
			defer c.hideSecretsOf(ctx, p)() // an event or a status may quote the pod's secrets too
		}
		if ok && readiness.Unschedulable(p) != "" {
			for _, claim := range manifest.Claims(p.Spec) {
				involved = append(involved, manifest.NewKey(manifest.Claim, key.Namespace, claim))
			}
		}
	}
	for _, about := range slices.Compact(involved) {
		cause.Events = append(cause.Events, c.events(ctx, about, v)...)
	}
}

// events lists those that add to a verdict. It asks the server, as a watch may not have the very last ones yet.
func (c *Client) events(ctx context.Context, key manifest.Key, v readiness.Verdict) []string {
	// By UID: hooks and a StatefulSet's pods reuse their names.
	s, err := c.Look(ctx, key)
	if err != nil || s.Object == nil {
		return nil
	}
	selector := fields.Set{"involvedObject.uid": string(s.Object.GetUID()), "type": corev1.EventTypeWarning}
	list, err := c.core.Events(cmp.Or(key.Namespace, metav1.NamespaceDefault)).List(ctx, metav1.ListOptions{FieldSelector: selector.String()})
	if err != nil {
		return nil
	}
	slices.SortStableFunc(list.Items, func(a, b corev1.Event) int { return readiness.LastSeen(&a).Compare(readiness.LastSeen(&b)) })
	var lines []string
	for _, e := range list.Items {
		line := fmt.Sprintf("%s: %s: %s", key, e.Reason, strings.TrimSpace(e.Message))
		if e.Count > 1 {
			line += fmt.Sprintf(" (%d times)", e.Count)
		}
		if !slices.Contains(lines, line) && !v.Repeats(&e) {
			lines = append(lines, line)
		}
	}
	return lines[max(len(lines)-maxEvents, 0):]
}

// Log returns the last lines of a container's log, or of every container's if
// container is "". It says so in the text if a log cannot be read.
func (c *Client) Log(ctx context.Context, key manifest.Key, container string, lines int64) string {
	ctx, cancel := context.WithTimeout(ctx, evidenceTime)
	defer cancel()
	s, _ := c.Look(ctx, key)
	pod, ok := s.Object.(*corev1.Pod)
	if !ok {
		return ""
	}
	defer c.hideSecretsOf(ctx, pod)()
	started := slices.DeleteFunc(slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses), func(s corev1.ContainerStatus) bool {
		neverRan := s.State.Waiting != nil && s.LastTerminationState.Terminated == nil
		return neverRan || container != "" && s.Name != container
	})
	var log strings.Builder
	for _, status := range started {
		options := corev1.PodLogOptions{Container: status.Name, TailLines: &lines}
		// The run that failed says more than the one that has just begun.
		options.Previous = status.State.Running != nil && status.RestartCount > 0
		text, err := c.readLog(ctx, key, options)
		if options.Previous && (err != nil || strings.HasPrefix(text, lostLog)) {
			options.Previous = false
			text, err = c.readLog(ctx, key, options)
		}
		if err != nil {
			text = fmt.Sprintf("%s%v)\n", UnreadLog, err)
		}
		if len(started) > 1 && text != "" {
			fmt.Fprintf(&log, "[container %s]\n", status.Name)
			text = strings.TrimSuffix(text, "\n") + "\n"
		}
		log.WriteString(text)
	}
	return log.String()
}

// hideSecretsOf starts to redact the Secrets that a pod reads, and returns a function that waits until they are known.
func (c *Client) hideSecretsOf(ctx context.Context, pod *corev1.Pod) (wait func()) {
	var group sync.WaitGroup
	group.Go(func() { c.HideSecrets(ctx, manifest.SecretsRead(pod.Spec, pod.Namespace)) })
	return group.Wait
}

func (c *Client) readLog(ctx context.Context, pod manifest.Key, options corev1.PodLogOptions) (string, error) {
	stream, err := c.core.Pods(pod.Namespace).GetLogs(pod.Name, &options).Stream(ctx)
	if err != nil {
		return "", err
	}
	defer stream.Close()
	return readTail(stream, maxLogKept)
}

// readTail reads a text of any length in bounded memory, and returns its tail.
func readTail(from io.Reader, limit int) (string, error) {
	var kept bytes.Buffer
	for lines := bufio.NewReaderSize(from, limit/4); ; {
		err := copyLine(&kept, lines)
		if errors.Is(err, io.EOF) {
			return tail(kept.String(), limit), nil
		} else if err != nil {
			return "", err
		}
		kept.Next(max(kept.Len()-limit-1, 0)) // a byte too many tells tail to cut
	}
}

// copyLine copies a line, or of a long one a bufferful from each end, so that no line crowds out the others.
func copyLine(to *bytes.Buffer, from *bufio.Reader) error {
	part, err := from.ReadSlice('\n')
	to.Write(part)
	var end []byte
	var gap string
	for errors.Is(err, bufio.ErrBufferFull) {
		part, err = from.ReadSlice('\n')
		if end = append(end, part...); len(end) > from.Size() {
			end, gap = end[len(end)-from.Size():], report.Gap
		}
	}
	to.WriteString(gap)
	to.Write(end)
	return err
}

// tail keeps the end of a text, from the start of a line,
// so that no half of a secret is left for redaction to miss.
func tail(text string, limit int) string {
	if len(text) > limit {
		text = text[len(text)-limit:]
		_, rest, _ := strings.Cut(text, "\n")
		text = "(cut)\n" + rest
	}
	return strings.ToValidUTF8(text, "\uFFFD")
}

// HideSecrets keeps the live data of some Secrets out of all output. It leaves out those that cannot be
// read within the time for evidence.
func (c *Client) HideSecrets(ctx context.Context, secrets []manifest.Key) {
	ctx, cancel := context.WithTimeout(ctx, evidenceTime)
	defer cancel()
	_ = Each(ctx, sets.New(secrets...).UnsortedList(), func(_ int, key manifest.Key) error {
		if live, err := c.Get(ctx, key); live != nil && err == nil {
			c.hide(manifest.SecretData(live)...)
		}
		return nil
	})
}
