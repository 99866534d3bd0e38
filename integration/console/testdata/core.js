// The modules that need no browser.

const assert = require('node:assert/strict');
const { readFile } = require('node:fs/promises');
const { it } = require('node:test');

it('reads and writes JSON without rounding', async () => {
  const { layOut, parse, stringify } = await import('../../../cmd/minnow/internal/web/console/assets/core/json.js');
  const text = '{"max":9223372036854775807,"min":-9223372036854775808,"safe":9007199254740991,"fraction":0.12345678901234566,"text":"\\"9007199254740993\\\\","list":[9007199254740993,null]}';
  assert.deepEqual(parse(text), {
    max: 2n ** 63n - 1n, min: -(2n ** 63n), safe: 2 ** 53 - 1, fraction: 0.12345678901234566, text: '"9007199254740993\\', list: [2n ** 53n + 1n, null],
  });
  assert.equal(stringify(parse(text)), text);
  assert.equal(stringify({ absent: undefined }), '{}');

  const written = (/** @type {string} */ json) => layOut(json).map((token) => token.text).join('');
  const sample = { a: [], b: {}, c: [1, { d: '[{,:}]"' }, [[]]], e: null };
  assert.equal(written(JSON.stringify(sample)), JSON.stringify(sample, null, 2));
  const escapes = `1234567890123456${'\0'.repeat(5_000_000)}`;
  assert.ok(/** @type {string[]} */ (parse(JSON.stringify([escapes])))[0] === escapes);
  assert.equal(layOut(JSON.stringify([escapes])).length, 3);
  // Indentation stops growing, or deep nesting would take room by its square.
  assert.ok(written('['.repeat(5000) + ']'.repeat(5000)).length < 1_000_000);
});

it('reads what people type, and says what is wrong with it', async () => {
  const format = await import('../../../cmd/minnow/internal/web/console/assets/core/format.js');
  const { fromHex } = await import('../../../cmd/minnow/internal/web/console/assets/core/bytes.js');
  assert.equal(format.parseOffset(' 9,223,372,036,854,775,807 '), 2n ** 63n - 1n);
  for (const typed of ['9223372036854775808', '1.5', '1,5', '1e3', '-1', '']) assert.throws(() => format.parseOffset(typed), /offset/, typed);

  const now = Date.UTC(2026, 2, 1);
  for (const [typed, time] of Object.entries({
    '90s': now - 90_000, '15 min ago': now - 900_000, '-1.5h': now - 5_400_000, '1700000000000': 1_700_000_000_000,
    '2026-03-01T02:00+02:00': now, '2026-03-01 14:30:05.250': new Date(2026, 2, 1, 14, 30, 5, 250).getTime(), '2026-03-01': new Date(2026, 2, 1).getTime(),
  })) assert.equal(format.parseTime(typed, now), time, typed);
  for (const typed of ['', 'soon', '2026-02-30', '2026-13-01', '2026-03-01 25:00', '03/01/2026', '2026', '1700000000']) {
    assert.throws(() => format.parseTime(typed), /is not a time/, typed);
  }

  assert.deepEqual([...fromHex('00 Ff\n10', 'It')], [0, 255, 16]);
  assert.throws(() => fromHex('0x10', 'It'), /holds "x"/);
  assert.throws(() => fromHex('123', 'It'), /odd number/);
});

it('reads durations and sizes as the Go package does', async () => {
  const units = await import('../../../cmd/minnow/internal/web/console/assets/core/units.js');
  const cases = JSON.parse(await readFile(`${__dirname}/../../../internal/platform/units/testdata/cases.json`, 'utf8'));
  for (const [quantity, list] of [[units.duration, cases.durations], [units.size, cases.sizes]]) {
    for (const { typed, value, shown, error } of list) {
      if (error) assert.throws(() => units.parseAmount(quantity, typed), new RegExp(error), typed);
      else assert.deepEqual([units.parseAmount(quantity, typed), units.formatAmount(quantity, BigInt(value))], [BigInt(value), shown], typed);
    }
  }
  const format = await import('../../../cmd/minnow/internal/web/console/assets/core/format.js');
  assert.equal(format.parseTime('2 Days ago', 200_000_000), 27_200_000);
  assert.throws(() => format.parseTime('6M'), /minutes or months/);
  assert.equal(format.timestamp(1_700_000_000_000_123), '1700000000000123');
  assert.match(format.wrongUnitHint(1_700_000_000_000_123), /microseconds this is 2023-11-1/);
});

it('writes figures for people', async () => {
  const format = await import('../../../cmd/minnow/internal/web/console/assets/core/format.js');
  assert.deepEqual([2n ** 63n - 1n, 0, -1, null].map(format.count), ['9,223,372,036,854,775,807', '0', '–', '–']);
  assert.deepEqual([0, 1023, 1536, 1024 ** 2, 2n ** 63n].map(format.bytes), ['0 B', '1023 B', '1.5 KiB', '1 MiB', '8 EiB']);
  assert.deepEqual([999, 61_000, 3_605_000, 604_800_000].map(format.duration), ['999 ms', '1 min 1 s', '1 h', '7 d']);
  assert.deepEqual([-1, 2n ** 63n - 1n].map(format.timestamp), ['–', '9223372036854775807']);
  assert.equal(format.sum([2n ** 53n, 1, null, -1]), 2n ** 53n + 1n);
  assert.equal(format.ranges([7, 1, 0, 2, 9, 10]), '0–2, 7, 9–10');
  assert.deepEqual(['a.b:9', "it's $(x)"].map(format.shellWord), ['a.b:9', "'it'\\''s $(x)'"]);
});

it('turns counters into rates, across brokers and restarts', async () => {
  const { TrafficHistory } = await import('../../../cmd/minnow/internal/web/console/assets/core/history.js');
  /** @param {number} broker @param {number} second @param {number | bigint} recordsIn */
  const answer = (broker, second, recordsIn, startedAt = 'first') => {
    const traffic = { recordsIn, recordsOut: 0, bytesIn: 0, bytesOut: 0 };
    const process = { requests: 0, errors: 0, connections: 0, cpuSeconds: 0, memoryBytes: 0 };
    return { broker, report: { ...traffic, ...process, time: new Date(second * 1000).toISOString(), startedAt, topics: recordsIn ? [{ topic: 'a', ...traffic }] : [] } };
  };
  const history = new TrafficHistory();
  history.add([answer(1, 0, 2n ** 60n), answer(2, 500, 0)], 0);
  history.add([answer(1, 2, 2n ** 60n + 6n), answer(2, 502, 20)], 2000);
  history.add([answer(1, 4, 2n ** 60n + 8n), answer(2, 504, 1000, 'second')], 4000);
  history.add([answer(1, 64, 2n ** 60n + 308n), answer(2, 564, 1000, 'second')], 64_000);
  const wanted = [[2000, 13], [4000, 1], [4001, 5], [64_000, 5]];
  for (const topic of [undefined, 'a']) assert.deepEqual(history.flow('records', topic).map(({ time, values }) => [time, values[0]]), wanted);
  assert.deepEqual(history.latest('quiet'), []);
});

it('finds a shortest diff of any two lists', async () => {
  const { diff, maxChangedLines } = await import('../../../cmd/minnow/internal/web/console/assets/core/diff.js');
  /** Every list of up to five lines, each of which is a or b. */
  const lists = Array.from({ length: 63 }, (_, index) => [...(index + 1).toString(2).slice(1)].map((bit) => (bit === '0' ? 'a' : 'b')));
  /** The length of the longest common subsequence. @param {string[]} a @param {string[]} b @returns {number} */
  const common = (a, b) => (a.length === 0 || b.length === 0 ? 0 : a[0] === b[0] ? 1 + common(a.slice(1), b.slice(1)) : Math.max(common(a.slice(1), b), common(a, b.slice(1))));
  for (const before of lists) {
    for (const after of lists) {
      const edits = diff(before, after) ?? [];
      assert.deepEqual([edits.flatMap(({ from }) => from ?? []), edits.flatMap(({ to }) => to ?? [])], [[...before.keys()], [...after.keys()]]);
      assert.ok(edits.every(({ from, to }) => from === undefined || to === undefined || before[from] === after[to]));
      assert.equal(edits.length, before.length + after.length - common(before, after));
    }
  }
  assert.equal(diff([], Array(maxChangedLines + 1).fill('a')), undefined);
});
