import { startSession } from '../api.js';
import { fill, h } from '../dom.js';
import { field } from '../parts.js';

export function signIn(signedIn, linkProblem) {
  const token = h('input', { name: 'token', type: 'password', required: true, autofocus: true, autocomplete: 'current-password' });
  const problem = h('p.problem', { role: 'alert' }, linkProblem);
  const onsubmit = async (event) => {
    event.preventDefault();
    try {
      await startSession(token.value);
      if (location.hash === '#/sign-in') history.replaceState(null, '', '#/');
      await signedIn();
    } catch (error) {
      fill(problem, error.message);
    }
  };
  return {
    title: 'Sign in',
    content: h('form.card.sign-in.steps', { onsubmit },
      h('h1', 'Sign in'),
      h('p.muted', 'The read token lets you look. The write token also lets you change silences and dead letters.'),
      h('p.muted', 'With crashfeed run, open the link that it printed when it started.'),
      field('Token', token), problem, h('button.primary', 'Sign in')),
  };
}
