import { h } from '../dom.js';
import { kindAndName, when } from '../format.js';
import { filters, noMatch, pagedList } from '../lists.js';
import { chips, facts, heading, link, named, state, table } from '../parts.js';

const statuses = ['Running', 'Pending', 'CrashLoopBackOff', 'OOMKilled', 'Error', 'ImagePullBackOff', 'ContainerCreating', 'Terminating', 'Completed'];

function toneOf({ status, ready }) {
  const [up, all] = ready.split('/');
  if (status === 'Running') return up === all ? 'good' : 'warning';
  return /^(Completed|Succeeded|Pending|ContainerCreating|PodInitializing|Terminating|SchedulingGated|Init:\d+\/\d+)$/.test(status) ? 'neutral' : 'critical';
}

const pairs = (map) => Object.entries(map).map(([key, value]) => `${key}=${value}`);

function container({ name, role, image, ready, ports, resources }) {
  const quantities = (kind) => resources?.[kind] && `${kind} ${pairs(resources[kind]).join(' ')}`;
  return h('p', name, ' ', h('code', image), ' ', h('span.muted',
    [role, ready ? 'ready' : 'not ready', ports && `ports ${ports.map((p) => p.port).join(' ')}`, quantities('requests'), quantities('limits')].filter(Boolean).join(' · ')));
}

function unfolding(pod) {
  return h('details', h('summary', { 'data-key': `${pod.cluster}/${pod.uid}` }, named(pod.namespace, pod.name)), facts({
    Cluster: pod.cluster,
    'Pod IP': pod.podIP,
    'Node IP': pod.nodeIP,
    Containers: pod.containers?.map(container),
    Claims: pod.claims?.join(', '),
    Labels: pod.labels && chips(pod.labels),
    Annotations: pod.annotations && chips(pod.annotations),
    'Ignored by': pod.ignored,
  }));
}

// A pod may be down because its node is, and then the incident is the node's.
function workloadLink({ cluster, namespace, workload, node, uid }) {
  const href = link('incidents', { cluster, namespace, workload: kindAndName(workload), node });
  return h('a', { href, 'data-key': `incidents ${uid}`, title: 'Its incidents' }, workload.name);
}

const draw = (items) => table(items, {
  Pod: unfolding,
  Ready: (pod) => pod.ready,
  Status: (pod) => state(pod.status, toneOf(pod)),
  Restarts: (pod) => h('span.whole', pod.restarts, pod.restarts > 0 && pod.lastRestartAt && h('span.muted', ' (', when(pod.lastRestartAt), ')')),
  Workload: workloadLink,
  Node: (pod) => pod.node ?? '–',
  Age: (pod) => when(pod.createdAt, 'age'),
});

export function pods(query) {
  const list = pagedList('pods', query, 'pod', draw, noMatch('pods', query), { ...query, name: query.name && query.name.replace(/\*?$/, '*') });
  return {
    title: 'Pods',
    content: [
      heading('Pods', 'Every watched pod, as kubectl would show it.'),
      filters('pods', query, {
        name: ['Name starts with', 'any'],
        namespace: ['Namespace', 'any'],
        workload: ['Workload', 'any'],
        status: ['Status', 'any', statuses],
        node: ['Node', 'any'],
        cluster: ['Cluster', 'any'],
        labelSelector: ['Labels', 'key=value'],
        sort: ['Order', [['', 'Newest'], ['created', 'Oldest'], ['name', 'Name'], ['-restarts', 'Restarts']]],
      }),
      list,
    ],
    refresh: list.refresh,
  };
}
