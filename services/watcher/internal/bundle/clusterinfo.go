package bundle

import (
	"path"
	"strings"

	"github.com/crashfeed/crashfeed/services/watcher/internal/kubecache"
)

// clusterInfo tells which lists in a file are from kubectl cluster-info dump, and so are whole. Any other list may
// have been filtered, and proves nothing about what it lacks.
type clusterInfo struct {
	to Receiver
	// path is empty for a file that is not in a directory or an archive.
	path string
	// kinds holds the lists since the last list of pods, and namespace is that of their objects.
	kinds     []string
	namespace string
}

// namespaceLists is what kubectl dumps of each namespace, in its order.
const namespaceLists = "Event ReplicationController Service DaemonSet Deployment ReplicaSet Pod"

func (c *clusterInfo) ended(kind string) {
	// As a directory, the dump has NAMESPACE/RESOURCE.json.
	dir, file := path.Split(c.path)
	if known := kindOf(strings.TrimSuffix(file, path.Ext(file))); known != nil && known.Kind == kind && !known.Clustered &&
		strings.Contains(namespaceLists, kind) && (c.namespace == "" || c.namespace == path.Base(dir)) {
		c.to.Complete(kind, path.Base(dir))
	}
	if c.kinds = append(c.kinds, kind); kind != kubecache.KindPod {
		c.kinds = c.kinds[max(0, len(c.kinds)-strings.Count(namespaceLists, " ")):]
		return
	}
	if strings.Join(c.kinds, " ") == namespaceLists && c.namespace != "" {
		for _, kind := range c.kinds {
			if kubecache.KindNamed(kind) != nil {
				c.to.Complete(kind, c.namespace)
			}
		}
	}
	c.kinds, c.namespace = nil, ""
}
