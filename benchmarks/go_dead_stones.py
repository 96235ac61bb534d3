"""How often the GTP engine's dead stones and winner are GNU Go's, at the ends of GNU Go's games."""

import argparse
import subprocess
import sys


class Program:
    def __init__(self, *command: str) -> None:
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True)

    def ask(self, command: str) -> str:
        print(command, file=self.process.stdin, flush=True)
        reply = "".join(iter(self.process.stdout.readline, "\n"))
        assert reply.startswith("="), f"{command}: {reply}"
        return reply[1:].strip()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gnugo", default="/usr/games/gnugo")
    parser.add_argument("--size", type=int, default=9)
    parser.add_argument("--games", type=int, default=40)
    options = parser.parse_args()
    gnugo = Program(
        options.gnugo, "--mode", "gtp", "--level", "1", "--chinese-rules", "--never-resign"
    )
    ours = Program(
        sys.executable, "-m", "pymcts", "engine", f"go:size={options.size}", "random", "--seed", "0"
    )
    with_dead = same_stones = same_winner = 0
    for seed in range(1, options.games + 1):
        gnugo.ask(f"set_random_seed {seed}")
        for command in (f"boardsize {options.size}", "clear_board", "komi 7.5"):
            gnugo.ask(command), ours.ask(command)
        moves: list[str] = []
        while moves[-2:] != ["pass", "pass"]:
            colour = "bw"[len(moves) % 2]
            if len(moves) < 4:  # Random first moves vary the games.
                moves.append(ours.ask(f"genmove {colour}").lower())
                gnugo.ask(f"play {colour} {moves[-1]}")
            else:
                moves.append(gnugo.ask(f"genmove {colour}").lower())
                ours.ask(f"play {colour} {moves[-1]}")
        dead = [set(each.ask("final_status_list dead").split()) for each in (gnugo, ours)]
        scores = [each.ask("final_score") for each in (gnugo, ours)]
        with_dead += bool(dead[0])
        same_stones += dead[0] == dead[1]
        same_winner += scores[0][0] == scores[1][0]
        if dead[0] != dead[1]:
            print(*scores, *map(sorted, dead), ours.ask("showboard"), sep="\n")
    print(f"{options.games} games, {with_dead} with dead stones")
    print(f"the same dead stones in {same_stones}, and the same winner in {same_winner}")
    for program in (gnugo, ours):
        program.process.communicate("quit\n")


if __name__ == "__main__":
    main()
