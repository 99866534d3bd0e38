// Compares two lists of lines, with the greedy algorithm of Myers, "An O(ND) Difference Algorithm and Its Variations".

/** One line of a diff, with its index in each list that has it. @typedef {{from?: number, to?: number}} Edit */

// Memory grows with the square of the number of changed lines.
export const maxChangedLines = 4000;

/**
 * Returns the shortest diff, or undefined if it has more than maxChangedLines changes.
 * @param {string[]} before @param {string[]} after @returns {Edit[] | undefined}
 */
export function diff(before, after) {
  // rounds[d][i] is the furthest index in before that d changes reach, if i of them are removals.
  /** @type {Int32Array[]} */
  const rounds = [];
  for (let changes = 0; changes <= maxChangedLines; changes++) {
    const round = new Int32Array(changes + 1);
    for (let removals = 0; removals <= changes; removals++) {
      let { from } = lastChange(rounds.at(-1), removals);
      let to = from + changes - 2 * removals;
      while (from < before.length && before[from] === after[to]) [from, to] = [from + 1, to + 1];
      round[removals] = from;
      if (from >= before.length && to >= after.length) return traceBack(rounds, removals, from, to);
    }
    rounds.push(round);
  }
  return undefined;
}

/** Chooses the change that gets furthest from the previous round, and returns the index in before that follows it. @param {Int32Array | undefined} previous @param {number} removals */
function lastChange(previous, removals) {
  if (!previous) return { from: 0, isRemoval: false };
  const byAdding = previous[removals] ?? -1;
  const byRemoving = (previous[removals - 1] ?? -2) + 1;
  return { from: Math.max(byAdding, byRemoving), isRemoval: byRemoving > byAdding };
}

/** @param {Int32Array[]} rounds @param {number} removals @param {number} from @param {number} to */
function traceBack(rounds, removals, from, to) {
  /** @type {Edit[]} */
  const edits = [];
  for (let changes = rounds.length; changes >= 0; changes--) {
    const change = lastChange(rounds[changes - 1], removals);
    while (from > change.from) edits.push({ from: --from, to: --to });
    if (changes > 0) edits.push(change.isRemoval ? { from: --from } : { to: --to });
    if (change.isRemoval) removals--;
  }
  return edits.reverse();
}
