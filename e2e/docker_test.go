//go:build e2e

package e2e

// Docker: the project's image, images for pods, and the way from a container to the tests' servers.

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/progressive-helm/progressive-helm/e2e/testcluster"
)

// imageLabel marks an image that hack/cluster is to remove with the cluster.
func imageLabel() string { return "--label=e2e-cluster=" + cluster.Name }

var buildImage = sync.OnceValues(func() (string, error) {
	name := fmt.Sprintf("progressive-helm-e2e:%d", os.Getpid())
	_, err := setUp(context.Background(), "docker", "build", "--quiet", imageLabel(), "--tag", name, "--build-arg", "VERSION="+shippedVersion, "..")
	return name, err
})

// newWorldWithImage builds the image before the parallel tests start, as the build takes every core.
func newWorldWithImage(t *testing.T) *world {
	_, err := buildImage()
	require.NoError(t, err)
	return newWorld(t)
}

// image returns the name of the image that the Dockerfile builds.
func (w *world) image() string {
	name, err := buildImage()
	w.NoError(err)
	return name
}

// docker prepares a command of Docker's client, which needs the user's own environment to find its engine.
func (w *world) docker(args ...string) *process {
	p := w.command("docker", args...)
	p.Env = os.Environ()
	return p
}

// deriveImage gives the workers an image that runs a script in the base image.
func (w *world) deriveImage(name, script string) {
	build := w.docker("build", "--quiet", imageLabel(), "--tag", name, "-")
	build.Stdin = strings.NewReader(fmt.Sprintf("FROM %s\nCMD [\"sh\", \"-c\", %q]\n", testcluster.BaseImage, script))
	build.output()
	load := w.command("../hack/cluster", "load", name)
	load.Env = os.Environ()
	load.output()
}

var loopbackAddress = regexp.MustCompile(`127\.0\.0\.1:\d+`)

// fromContainer replaces the loopback addresses in a text with those that lead to the same
// servers from a container on kind's network.
func (w *world) fromContainer(text string) string {
	text = strings.ReplaceAll(text, config.Host, "https://"+cluster.Name+"-control-plane:6443")
	return loopbackAddress.ReplaceAllStringFunc(text, func(address string) string {
		once, _ := relays.LoadOrStore(address, sync.OnceValues(func() (string, error) { return startRelay(address) }))
		relayed, err := once.(func() (string, error))()
		w.NoError(err)
		return relayed
	})
}

// relays holds one start for each loopback address, so that a server keeps one address.
var relays sync.Map

// gateway is the address of Docker's host on kind's network.
var gateway = sync.OnceValues(func() (string, error) {
	gateways, err := setUp(context.Background(), "docker", "network", "inspect", "kind", "--format", "{{range .IPAM.Config}}{{.Gateway}} {{end}}")
	for gateway := range strings.FieldsSeq(gateways) {
		if ip, err := netip.ParseAddr(gateway); err == nil && ip.Is4() {
			return gateway, nil
		}
	}
	return "", fmt.Errorf("kind's network has no IPv4 gateway in %q: %w", gateways, err)
})

// startRelay passes connections to the gateway on to a loopback address, for as long as the tests run.
func startRelay(address string) (relayed string, err error) {
	ip, err := gateway()
	if err != nil {
		return "", err
	}
	listener, err := net.Listen("tcp", ip+":0")
	if err != nil {
		// Docker's host is a virtual machine, as with Docker Desktop, which has a name for our loopback.
		return strings.Replace(address, "127.0.0.1", "host.docker.internal", 1), nil
	}
	go func() {
		for {
			from, err := listener.Accept()
			if err != nil {
				return
			}
			go relay(from, address)
		}
	}()
	return listener.Addr().String(), nil
}

func relay(from net.Conn, address string) {
	defer from.Close()
	to, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	go func() {
		defer to.Close()
		_, _ = io.Copy(to, from) // either end may hang up
	}()
	_, _ = io.Copy(from, to)
}
