// An outage as one card: its root, the chain to its victims, how far it has spread, and what to do.
import { h } from './dom.js';
import { between, count, culpritName, path, when } from './format.js';
import { ackMark, badge, command, incidentLink, named, outageLink } from './parts.js';

// How many victims of each workload are drawn, at each distance from the root. The rest are counted.
const widths = [5, 2, 1];
const maxCommands = 2;

const isOpen = ({ state }) => state === 'open';
const distinct = (members, key) => new Set(members.map(key)).size;
const workloads = (members) => distinct(members, (m) => `${m.cluster}/${m.workload.kind}/${path(m.namespace, m.workload.name)}`);

// tree gives each member its victims and the size of its branch. Branches that still fail come first, and then the larger.
function tree(members) {
  const root = { member: members.findLast((m) => m.isRoot), victims: [] };
  const nodes = new Map(members.map((member) => [member.incidentID, member.isRoot ? root : { member, victims: [] }]));
  for (const node of nodes.values()) {
    if (node !== root) (nodes.get(node.member.via) ?? root).victims.push(node);
  }
  // A chain can be as long as the outage is large, which is too deep for recursion.
  const outwards = [root];
  for (const node of outwards) node.victims.forEach((victim) => outwards.push(victim));
  for (const node of outwards.toReversed()) {
    node.size = node.victims.reduce((sum, victim) => sum + victim.size, 1);
    node.failing = node.member?.state === 'open' || node.victims.some((victim) => victim.failing);
    node.victims.sort((a, b) => b.failing - a.failing || b.size - a.size);
  }
  return root;
}

function chain(outage, labelSelector) {
  const severalClusters = distinct(outage.members, (m) => m.cluster) > 1;
  const toneOf = (thing) => (isOpen(thing) ? outage.severity : 'neutral');
  const memberBox = (m) => h(m.isRoot ? 'a.box.root' : 'a.box', { href: incidentLink(m.incidentID, labelSelector), 'data-tone': toneOf(m) },
    named(m.namespace, m.workload.name),
    h('span.muted.small', [m.isRoot && 'Root', isOpen(m) ? m.reason ?? m.cause : 'ended', severalClusters && m.cluster].filter(Boolean).join(' · ')));
  const { root } = outage;
  const rootBox = h('div.box.root', { 'data-tone': toneOf(outage) }, named(root.namespace, root.name ?? root.kind), h('span.muted.small', `Root · ${root.kind}`));

  function branch({ member, victims }, depth) {
    const drawn = victims.slice(0, widths[depth] ?? 0);
    const rest = victims.slice(drawn.length).reduce((sum, victim) => sum + victim.size, 0);
    const more = { href: outageLink(outage.id, labelSelector), 'data-key': `more of ${member?.incidentID ?? outage.id}` };
    return h('li', { 'data-key': member?.incidentID }, member ? memberBox(member) : rootBox, victims.length > 0 && h('ul',
      drawn.map((victim) => branch(victim, depth + 1)),
      rest > 0 && h('li', h('a.box.more', more, `${rest.toLocaleString()} more`))));
  }
  return h('ul.chain', { 'aria-label': `From ${culpritName(root)} to the workloads that need it` }, branch(tree(outage.members), 0));
}

function spread({ members, state, openedAt, resolvedAt }) {
  const namespaces = distinct(members.filter((m) => m.namespace), (m) => `${m.cluster}/${m.namespace}`);
  const clusters = distinct(members, (m) => m.cluster);
  const [all, failing] = [workloads(members), workloads(members.filter(isOpen))];
  return h('p.muted.small',
    state === 'open' && failing < all && `${failing.toLocaleString()} still open of `,
    count(all, members.every((m) => m.workload.kind === 'Node') ? 'node' : 'workload'),
    namespaces > 0 && ` in ${count(namespaces, 'namespace')}`,
    ` · ${clusters > 1 ? count(clusters, 'cluster') : members[0].cluster} · began `, when(openedAt),
    resolvedAt && ` · lasted ${between(openedAt, resolvedAt)}`,
    resolvedAt && [' · ended ', when(resolvedAt)]);
}

export function outageCard(outage, labelSelector) {
  const tone = isOpen(outage) ? outage.severity : 'neutral';
  return h('section.card.outage', { 'data-key': outage.id, 'data-tone': tone, 'aria-label': outage.title },
    h('div.pad.steps',
      h('div',
        h('div.line', badge(isOpen(outage) ? outage.severity : 'ended', tone), h('h2', h('a', { href: outageLink(outage.id, labelSelector) }, outage.title)),
          ackMark(outage)),
        spread(outage)),
      h('p', outage.why),
      chain(outage, labelSelector)),
    outage.commands && h('div.pad.steps.next', h('h3', 'What to do'), outage.commands.slice(0, maxCommands).map(command)));
}
