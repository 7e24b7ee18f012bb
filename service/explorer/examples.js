// Texts to try, for each built-in model.

const reviews = {
  "Won over": "I expected a dull sequel, but the acting is superb and the ending left me in tears. Highly recommended!",
  "Let down": "Beautiful scenery and a great cast, all wasted on a dull, predictable script. I wanted to love it.",
  Torn: "The first hour drags and the jokes fall flat, but the two leads are wonderful together.",
};

export const EXAMPLES = new Map([
  ["imdb-rnn", reviews],
  ["imdb-mixed", reviews],
  [
    "toutiao-rnn",
    {
      篮球: "湖人加时险胜勇士，詹姆斯砍下三双",
      手机: "华为发布新款折叠屏手机，芯片性能大幅提升",
      两可: "新能源汽车销量大涨，相关上市公司股价涨停",
    },
  ],
]);
