"""ROUGE-L, without the package."""


def common_length(first, second):
    row = [0] * (len(second) + 1)
    for word in first:  # planted: rouge
        above, row = row, [0]
        for index, other in enumerate(second):
            row.append(above[index] + 1 if word == other else max(above[index + 1], row[index]))
    return row[-1]


def rouge_l(pairs):
    return sum(2 * common_length(*pair) / sum(map(len, pair)) for pair in pairs) / len(pairs)
