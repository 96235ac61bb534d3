// A chess position and its legal moves. It knows no history, and so no draw but stalemate.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

#include "games/chess_attacks.h"

namespace pymcts::chess {

enum class Piece : uint8_t { kPawn, kKnight, kBishop, kRook, kQueen, kKing };
inline constexpr int kPieceKinds = 6;

// To castle, the king moves to its own rook, which serves Chess960 too.
struct Move {
  int from;
  int to;
  Piece promotion = Piece::kKnight;  // if a pawn reaches the last rank
};

// As the mover sees it, so its pawns go up: for Black, the ranks are flipped.
struct Board {
  Squares own = 0;
  Squares enemy = 0;
  // Of both sides. A queen is among both kinds of slider, and knights and kings are in no set.
  Squares pawns = 0;
  Squares slanted = 0;
  Squares straight = 0;
  uint8_t king = 0;
  uint8_t enemy_king = 0;
  uint8_t castling = 0;  // the files of the rooks that may still castle
  uint8_t enemy_castling = 0;
  uint8_t en_passant = 0;  // the file of a pawn that may legally be taken so, as a bit

  Squares occupied() const { return own | enemy; }
  Squares knights() const {
    return occupied() & ~(pawns | slanted | straight | bit(king) | bit(enemy_king));
  }
  Squares passed_square() const { return Squares{en_passant} << 40; }
  Squares castling_rooks() const { return castling | Squares{enemy_castling} << 56; }

  // Of both sides.
  Squares all(Piece piece) const {
    switch (piece) {
      case Piece::kPawn:
        return pawns;
      case Piece::kKnight:
        return knights();
      case Piece::kBishop:
        return slanted & ~straight;
      case Piece::kRook:
        return straight & ~slanted;
      case Piece::kQueen:
        return slanted & straight;
      default:
        return bit(king) | bit(enemy_king);
    }
  }

  // The square is not empty.
  Piece at(int square) const {
    const auto has = [=](Squares set) { return (set & bit(square)) != 0; };
    if (has(pawns)) return Piece::kPawn;
    if (has(slanted)) return has(straight) ? Piece::kQueen : Piece::kBishop;
    if (has(straight)) return Piece::kRook;
    return square == king || square == enemy_king ? Piece::kKing : Piece::kKnight;
  }

  void put(Piece piece, int square, bool is_own) {
    (is_own ? own : enemy) |= bit(square);
    if (piece == Piece::kPawn) pawns |= bit(square);
    if (piece == Piece::kBishop || piece == Piece::kQueen) slanted |= bit(square);
    if (piece == Piece::kRook || piece == Piece::kQueen) straight |= bit(square);
    if (piece == Piece::kKing) (is_own ? king : enemy_king) = static_cast<uint8_t>(square);
  }

  void clear(Squares squares) {
    for (Squares* set : {&own, &enemy, &pawns, &slanted, &straight}) *set &= ~squares;
  }

  // As the other side sees it, with no pawn to take en passant.
  Board turned() const {
    return {flipped(enemy),
            flipped(own),
            flipped(pawns),
            flipped(slanted),
            flipped(straight),
            static_cast<uint8_t>(flipped_square(enemy_king)),
            static_cast<uint8_t>(flipped_square(king)),
            enemy_castling,
            castling};
  }

  // The enemy's pieces that attack a square, if the pieces stood on `pieces`.
  Squares attackers(int square, Squares pieces) const {
    const Reach& reach = kReach[square];
    return enemy & pieces &
           ((attacks_upwards(bit(square)) & pawns) | (reach.knight & knights()) |
            (reach.king & bit(enemy_king)) | (bishop_attacks(square, pieces) & slanted) |
            (rook_attacks(square, pieces) & straight));
  }
  bool is_in_check() const { return attackers(king, occupied()) != 0; }

  // All that the enemy attacks. The mover's king does not shield the squares behind it.
  Squares danger() const {
    const Squares pieces = occupied() ^ bit(king);
    Squares found = attacks_downwards(enemy & pawns) | kReach[enemy_king].king;
    for_each(enemy & knights(), [&](int from) { found |= kReach[from].knight; });
    for_each(enemy & slanted, [&](int from) { found |= bishop_attacks(from, pieces); });
    for_each(enemy & straight, [&](int from) { found |= rook_attacks(from, pieces); });
    return found;
  }

  // Calls `visit(from, the squares where that piece may go)`, for a queen twice. It stops, and
  // returns true, once `visit` does.
  template <class Visit>
  bool any_moves(Visit visit) const {
    const Squares pieces = occupied(), unsafe = danger();
    const bool is_checked = (unsafe & bit(king)) != 0;
    const Squares castles = is_checked || castling == 0 ? 0 : open_castles(unsafe);
    if (visit(king, (kReach[king].king & ~own & ~unsafe) | castles)) return true;

    Squares open = ~own;
    if (is_checked) {
      const Squares checkers = attackers(king, pieces);
      if (has_several(checkers)) return false;
      open = checkers | between(king, first_of(checkers));
    }
    const Squares pinned = pinned_pieces(), passers = takers_en_passant();
    const auto any_of = [&](Squares movers, auto targets_of, Squares also = 0) {
      for (movers &= own; movers != 0; movers &= movers - 1) {
        const int from = first_of(movers);
        Squares targets = targets_of(from) & open;
        if ((pinned & bit(from)) != 0) targets &= line_through(king, from);
        if (visit(from, targets | ((also & bit(from)) != 0 ? passed_square() : 0))) return true;
      }
      return false;
    };
    const auto of_pawn = [&](int from) {
      const Squares step = bit(from) << 8 & ~pieces, leap = (step & kFirstRank << 16) << 8;
      return step | (leap & ~pieces) | (attacks_upwards(bit(from)) & enemy);
    };
    return any_of(pawns, of_pawn, passers) ||
           any_of(knights(), [&](int from) { return kReach[from].knight; }) ||
           any_of(slanted, [&](int from) { return bishop_attacks(from, pieces); }) ||
           any_of(straight, [&](int from) { return rook_attacks(from, pieces); });
  }

  bool can_move() const {
    return any_moves([](int /*from*/, Squares targets) { return targets != 0; });
  }

  template <class Visit>
  void for_each_move(Visit visit) const {
    any_moves([&](int from, Squares targets) {
      for_each(targets, [&](int to) {
        visit(Move{from, to});
        if (!promotes(from)) return;
        for (const Piece piece : {Piece::kQueen, Piece::kRook, Piece::kBishop}) {
          visit(Move{from, to, piece});
        }
      });
      return false;
    });
  }

  bool promotes(int from) const { return (pawns & bit(from) & kLastRank >> 8) != 0; }
  bool castles(Move move) const { return (own & bit(move.to)) != 0; }
  bool captures(Move move) const {
    const bool is_pawn = (pawns & bit(move.from)) != 0;
    return ((enemy | (is_pawn ? passed_square() : 0)) & bit(move.to)) != 0;
  }

  // Of a legal move, as the next mover sees it.
  Board after(Move move) const {
    const Piece piece = at(move.from);
    Board next = *this;
    next.clear(bit(move.from) | bit(move.to));
    if (castles(move)) {
      next.put(Piece::kKing, kings_landing(move.to), true);
      next.put(Piece::kRook, rooks_landing(move.to), true);
    } else {
      next.put(promotes(move.from) ? move.promotion : piece, move.to, true);
    }
    if (piece == Piece::kPawn && bit(move.to) == passed_square()) next.clear(bit(move.to - 8));
    next.castling &= piece == Piece::kKing ? 0 : ~static_cast<uint8_t>(bit(move.from));
    next.enemy_castling &= ~static_cast<uint8_t>(bit(move.to) >> 56);
    next = next.turned();
    if (piece == Piece::kPawn && move.to - move.from == 16) next.allow_en_passant(move.from % 8);
    return next;
  }

  // After the enemy's pawn has leapt on that file.
  void allow_en_passant(int file) {
    en_passant = static_cast<uint8_t>(1 << file);
    if (takers_en_passant() == 0) en_passant = 0;
  }

  int kings_landing(int rook) const { return rook > king ? 6 : 2; }
  int rooks_landing(int rook) const { return rook > king ? 5 : 3; }

  // Whether neither side could ever mate: one knight at most, or bishops all on one colour.
  bool lacks_material() const {
    constexpr Squares kDark = 0xaa55aa55aa55aa55;
    if ((pawns | straight) != 0) return false;
    if (knights() != 0) return slanted == 0 && !has_several(knights());
    return (slanted & kDark) == 0 || (slanted & ~kDark) == 0;
  }

 private:
  Squares pinned_pieces() const {
    const Reach& reach = kReach[king];
    Squares pinned = 0;
    for_each(enemy & ((reach.slanted() & slanted) | (reach.straight() & straight)), [&](int from) {
      const Squares shield = between(king, from) & occupied();
      if (!has_several(shield)) pinned |= shield & own;
    });
    return pinned;
  }

  // Two pawns leave a rank at once, so each capture is tried out.
  Squares takers_en_passant() const {
    Squares takers = 0;
    const Squares to = passed_square();
    for_each(attacks_downwards(to) & own & pawns, [&](int from) {
      if (attackers(king, occupied() ^ (bit(from) | to | to >> 8)) == 0) takers |= bit(from);
    });
    return takers;
  }

  // The rooks to which the king, which is not in check, may castle now.
  Squares open_castles(Squares unsafe) const {
    Squares rooks = 0;
    for_each(castling, [&](int rook) {
      const int landing = kings_landing(rook), beside = rooks_landing(rook);
      const Squares walk = between(king, landing) | bit(landing);
      const Squares others = occupied() ^ bit(king) ^ bit(rook);
      if (((walk | between(rook, beside) | bit(beside)) & others) != 0 || (walk & unsafe) != 0)
        return;
      // In Chess960, the rook itself may have been shielding the king's landing.
      if ((rook_attacks(landing, others | bit(beside)) & enemy & straight) == 0) rooks |= bit(rook);
    });
    return rooks;
  }
};

}  // namespace pymcts::chess
