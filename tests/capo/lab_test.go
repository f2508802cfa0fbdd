package capo

import (
	"crypto/rand"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	orcv1alpha1 "github.com/k-orc/openstack-resource-controller/v2/api/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

type fields = map[string]any

// lab is one test's namespace, with credentials in it and a controller that watches it.
type lab struct {
	t         *testing.T
	client    client.Client
	namespace string
}

func newLab(t *testing.T) *lab {
	config, err := clientcmd.BuildConfigFromFlags("", environment(t, "KUBECONFIG"))
	must(t, err)
	config.QPS = -1
	scheme := runtime.NewScheme()
	must(t, corev1.AddToScheme(scheme))
	must(t, orcv1alpha1.AddToScheme(scheme))
	api, err := client.New(config, client.Options{Scheme: scheme})
	must(t, err)

	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "capo-"}}
	must(t, api.Create(t.Context(), namespace))
	clouds, err := os.ReadFile(environment(t, "OS_CLIENT_CONFIG_FILE"))
	must(t, err)
	must(t, api.Create(t.Context(), &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace.Name, Name: "cloud"},
		Data:       map[string][]byte{"clouds.yaml": clouds},
	}))

	controller := exec.Command(environment(t, "OSIMAGE_BIN"), "run", "--namespace", namespace.Name,
		"--allow-source-cidr", "127.0.0.0/8", "--health-probe-bind-address", "127.0.0.1:0", "--metrics-bind-address", "0")
	controller.Stderr = t.Output()
	controller.Stdout = controller.Stderr
	must(t, controller.Start())
	t.Cleanup(func() {
		_ = controller.Process.Kill()
		_ = controller.Wait()
	})
	return &lab{t, api, namespace.Name}
}

func (l *lab) object(kind, name string) *unstructured.Unstructured {
	metadata := fields{"namespace": l.namespace, "name": name}
	return &unstructured.Unstructured{Object: fields{"apiVersion": apiVersions[kind], "kind": kind, "metadata": metadata}}
}

func (l *lab) createImage(kind, name, url, sha512 string) *unstructured.Unstructured {
	image := l.object(kind, name)
	download := fields{"url": url, "hash": fields{"algorithm": "sha512", "value": sha512}}
	image.Object["spec"] = fields{
		"cloudCredentialsRef": fields{"secretName": "cloud", "cloudName": environment(l.t, "OS_CLOUD")},
		"resource":            fields{"name": l.namespace, "content": fields{"diskFormat": "raw", "download": download}},
	}
	must(l.t, l.client.Create(l.t.Context(), image))
	return image
}

func (l *lab) isTrue(object *unstructured.Unstructured, conditionType string) bool {
	must(l.t, client.IgnoreNotFound(l.client.Get(l.t.Context(), client.ObjectKeyFromObject(object), object)))
	conditions, _, _ := unstructured.NestedSlice(object.Object, "status", "conditions")
	for _, each := range conditions {
		if condition := each.(fields); condition["type"] == conditionType {
			return condition["status"] == "True"
		}
	}
	return false
}

// glanceHash is the SHA-512 that Glance took of the image.
func (l *lab) glanceHash(id string) string {
	list := exec.Command("openstack", "image", "list", "--status", "active", "--property", "id="+id, "--long",
		"--format", "value", "--column", "Hash Value")
	list.Stderr = l.t.Output()
	output, err := list.Output()
	must(l.t, err)
	return strings.TrimSpace(string(output))
}

// source serves the first half of a disk at once, and the rest after release.
type source struct {
	url     string
	disk    []byte
	release func()
}

func serveDisk(t *testing.T) source {
	disk := make([]byte, 2<<20)
	// An empty first sector, so that Glance finds no other format in it.
	rand.Read(disk[512:])
	gate := make(chan struct{})
	server := httptest.NewServer(http.HandlerFunc(func(reply http.ResponseWriter, _ *http.Request) {
		reply.Header().Set("Content-Length", strconv.Itoa(len(disk)))
		_, _ = reply.Write(disk[:len(disk)/2])
		<-gate
		_, _ = reply.Write(disk[len(disk)/2:])
	}))
	release := sync.OnceFunc(func() { close(gate) })
	t.Cleanup(server.Close)
	t.Cleanup(release)
	return source{server.URL + "/disk.raw", disk, release}
}

func eventually(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(90 * time.Second); !condition(); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func environment(t *testing.T, name string) string {
	value := os.Getenv(name)
	if value == "" {
		t.Fatalf("%s is not set: use tests/capo/run", name)
	}
	return value
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
