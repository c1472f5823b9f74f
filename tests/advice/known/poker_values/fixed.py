"""Trains a value network for a small poker game by self-play."""

import copy
import itertools
import random

import pace
import torch
from torch import nn

KERNEL_MS = 4

torch.manual_seed(0)
random.seed(0)


class Evaluator:
    def __init__(self):
        hands = itertools.combinations_with_replacement(range(13), 5)
        self.ranks = {
            sum(rank * 13**place for place, rank in enumerate(hand)): order for order, hand in enumerate(hands)
        }

    def score(self, cards):
        return self.ranks[sum(rank * 13**place for place, rank in enumerate(sorted(cards)))] / len(self.ranks)


EVALUATOR = Evaluator()


class Game:
    def __init__(self):
        self.cards, self.pot = random.choices(range(13), k=5), 1

    def apply(self, bet):
        after = copy.deepcopy(self)
        after.pot += bet
        after.cards[random.randrange(5)] = random.randrange(13)
        return after

    def payoff(self):
        return EVALUATOR.score(self.cards) * self.pot / 9


model = nn.Sequential(nn.Linear(5, 32), nn.ReLU(), nn.Linear(32, 1)).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
while True:
    seen, payoffs = [], []
    for _ in range(8):
        game = Game()
        for _ in range(4):
            game = game.apply(random.randrange(3))
            seen.append(game.cards)
        payoffs += [game.payoff()] * 4
    loss = nn.functional.mse_loss(model(torch.tensor(seen).cuda() / 13)[:, 0], torch.tensor(payoffs).cuda())
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    loss.item()
    pace.step(32, loss)
