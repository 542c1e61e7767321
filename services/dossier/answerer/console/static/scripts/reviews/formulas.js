// The names in a formula or a rule. The service alone works them out.

// Quoted text and a function's name are matched whole, so that neither is taken for a column.
const WORD = /'[^']*'|"[^"]*"|\w+\(?/g;

export const namesIn = (formula) => [...new Set(formula.match(WORD))];
export const renamed = (formula, from, to) => formula.replace(WORD, (word) => (word === from ? to : word));
