// Runs every test in one process, so that they share a browser. Several run at once, since each mostly waits.

const { after, describe } = require('node:test');
const { closeBrowser } = require('./fixture.js');

describe('the console', { concurrency: 5 }, () => {
  after(closeBrowser);
  require('./journey.js');
  require('./pages.js');
  require('./access.js');
  require('./records.js');
  require('./schemas.js');
  require('./schema-records.js');
  require('./topics.js');
  require('./actions.js');
  require('./edge.js');
  require('./figures.js');
  require('./core.js');
});
