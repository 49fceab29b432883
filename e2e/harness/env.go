//go:build e2e

package harness

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// patience bounds every command and every wait.
const patience = 5 * time.Minute

// Env is a namespace and a folder of one test's own, with the test and its assertions. The release is called r.
type Env struct {
	*testing.T
	*require.Assertions

	Namespace string
	Dir       string
	// Flags are given to every deploy, and to every upgrade by stock Helm.
	Flags []string
}

// NewEnv returns the Env of a test that runs beside others. Every deploy and upgrade gets the flags.
func NewEnv(t *testing.T, flags ...string) *Env {
	Parallel(t)
	TakeSlot(t)
	return NewExtraEnv(t, flags...)
}

// NewExtraEnv is NewEnv, but does not make the test parallel. It is for a second namespace of a test,
// and for a test that must run alone.
func NewExtraEnv(t *testing.T, flags ...string) *Env {
	namespace, err := Client.CoreV1().Namespaces().Create(t.Context(),
		&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "e2e-"}}, metav1.CreateOptions{})
	require.NoError(t, err)
	e := &Env{T: t, Assertions: require.New(t), Namespace: namespace.Name, Dir: t.TempDir(), Flags: flags}
	t.Cleanup(func() {
		e.NoError(Client.CoreV1().Namespaces().Delete(context.Background(), e.Namespace, metav1.DeleteOptions{}))
	})
	// A token takes a good part of the work of starting a pod, and few of these pods have a use for one.
	e.Until("the namespace has its service account", func() bool {
		_, err := Client.CoreV1().ServiceAccounts(e.Namespace).Patch(t.Context(), "default", types.MergePatchType,
			[]byte(`{"automountServiceAccountToken": false}`), metav1.PatchOptions{})
		return err == nil
	})
	return e
}

// Until polls the condition, and fails the test if it is still false after five minutes.
func (e *Env) Until(what string, condition func() bool) {
	e.Helper()
	for deadline := time.Now().Add(patience); !condition(); time.Sleep(100 * time.Millisecond) {
		e.Less(time.Now(), deadline, "gave up waiting until %s", what)
	}
}

// WriteFile writes a file in the test's own folder and returns its path.
func (e *Env) WriteFile(name, content string) string {
	path := filepath.Join(e.Dir, name)
	e.NoError(os.WriteFile(path, []byte(content), 0o700))
	return path
}

// ReadFile returns the content of a file in the test's own folder.
func (e *Env) ReadFile(name string) string {
	content, err := os.ReadFile(filepath.Join(e.Dir, name))
	e.NoError(err)
	return string(content)
}

// ValuesFlag writes a values file, in which tabs stand for two spaces, and returns
// the flag that names it.
func (e *Env) ValuesFlag(content string) string {
	file, err := os.CreateTemp(e.Dir, "values-*.yaml")
	e.NoError(err)
	e.NoError(file.Close())
	return "--values=" + e.WriteFile(filepath.Base(file.Name()), strings.ReplaceAll(content, "\t", "  "))
}
