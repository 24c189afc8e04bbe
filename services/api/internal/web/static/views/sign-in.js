import { startSession } from '../api.js';
import { fill, h } from '../dom.js';
import { sentence } from '../format.js';
import { field } from '../parts.js';

export function signIn(signedIn, linkProblem) {
  const token = h('input', { name: 'token', type: 'password', required: true, autofocus: true, autocomplete: 'current-password' });
  const problem = h('p.problem', { role: 'alert' }, linkProblem);
  const onsubmit = async (event) => {
    event.preventDefault();
    try {
      await startSession(token.value);
      await signedIn();
    } catch (error) {
      fill(problem, sentence(error.message));
    }
  };
  return {
    title: 'Sign in',
    content: h('form.card.sign-in.steps', { onsubmit },
      h('h1', 'Sign in'),
      h('p.muted', 'Your token decides which namespaces you see, and whether you may change anything.'),
      h('p.muted', 'With crashfeed run, open the link that it printed when it started.'),
      field('Token', token), problem, h('button.primary', 'Sign in')),
  };
}
