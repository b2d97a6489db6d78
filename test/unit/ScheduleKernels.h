#pragma once

namespace plait {

/// What random schedules are tried on. On small integers all their arithmetic
/// is exact, so results must agree whatever the order of a reduction.
constexpr const char *kernelsToSchedule = R"(
reducer @span(lo: f32, hi: f32; lo2: f32, hi2: f32) identity (inf, -inf) {
  min(lo, lo2), max(hi, hi2)
}
kernel @scale(X: f32[37]) -> (Y: f32[37]) {
  block y(spatial i: 37) { Y[i] = X[i] * 2.0 }
}
kernel @broadcast(X: f32[n, m], B: f32[m]) -> (Y: f32[n, m]) {
  block y(spatial i: n, spatial j: m) { Y[i, j] = X[i, j] + B[j] }
}
kernel @transpose(X: f32[n, 5, 6]) -> (Y: f32[6, n, 5]) {
  block y(spatial i: n, spatial j: 5, spatial k: 6) { Y[k, i, j] = X[i, j, k] }
}
kernel @total(X: f32[n]) -> (Y: f32[]) {
  block y(reduce k: n) { Y[] = sum(X[k]) }
}
kernel @row_sums(X: i32[10, 37]) -> (Y: i32[10]) {
  block y(spatial i: 10, reduce k: 37) { Y[i] = sum(X[i, k]) }
}
kernel @column_maxima(X: f32[n, m]) -> (Y: f32[1, m]) {
  block y(spatial u: 1, spatial j: m, reduce k: n) { Y[u, j] = maximum(X[k, j]) }
}
kernel @matmul(A: f32[7, 9], B: f32[9, 19]) -> (Y: f32[7, 19]) {
  block y(spatial i: 7, spatial j: 19, reduce k: 9) {
    Y[i, j] = sum(A[i, k] * B[k, j])
  }
}
kernel @symbolic_matmul(A: f32[m, d], B: f32[d, n]) -> (Y: f32[m, n]) {
  block y(spatial i: m, spatial j: n, reduce k: d) {
    Y[i, j] = sum(A[i, k] * B[k, j])
  }
}
kernel @dense(X: f32[m, 6], W: f32[6, 11], B: f32[11]) -> (Y: f32[m, 11]) {
  alloc P: f32[m, 11]
  block p(spatial i: m, spatial j: 11, reduce k: 6) {
    P[i, j] = sum(X[i, k] * W[k, j])
  }
  block y(spatial r: m, spatial c: 11) { Y[r, c] = max(P[r, c] + B[c], 0.0) }
}
kernel @two_layers(X: f32[m, 4], V: f32[4, 6], W: f32[6, 5]) -> (Y: f32[m, 5]) {
  alloc P: f32[m, 6]
  block p(spatial i: m, spatial j: 6, reduce k: 4) {
    P[i, j] = sum(X[i, k] * V[k, j])
  }
  alloc Q: f32[m, 6]
  block q(spatial i: m, spatial j: 6) { Q[i, j] = max(P[i, j], 0.0) }
  block y(spatial i: m, spatial j: 5, reduce k: 6) {
    Y[i, j] = sum(Q[i, k] * W[k, j])
  }
}
kernel @chain(X: f32[n, 10]) -> (Y: f32[n, 10]) {
  alloc P: f32[n, 10]
  alloc Q: f32[n, 10]
  block p(spatial i: n, spatial j: 10) { P[i, j] = X[i, j] + 1.0 }
  block q(spatial i: n, spatial j: 10) { Q[i, j] = P[i, j] * P[i, j] }
  block y(spatial i: n, spatial j: 10) { Y[i, j] = Q[i, j] - X[i, j] }
}
kernel @diamond(X: f32[9, 8]) -> (Y: f32[9, 8]) {
  alloc P: f32[9, 8]
  block p(spatial i: 9, spatial j: 8) { P[i, j] = X[i, j] + 1.0 }
  alloc Q: f32[9, 8]
  block q(spatial i: 9, spatial j: 8) { Q[i, j] = P[i, j] * 2.0 }
  alloc R: f32[9, 8]
  block r(spatial i: 9, spatial j: 8) { R[i, j] = abs(P[i, j]) }
  block y(spatial i: 9, spatial j: 8) { Y[i, j] = Q[i, j] - R[i, j] }
}
kernel @two_outputs(X: f32[n, 7]) -> (Y: f32[n, 7], Z: f32[n]) {
  alloc P: f32[n, 7]
  block p(spatial i: n, spatial j: 7) { P[i, j] = X[i, j] - 1.0 }
  block y(spatial i: n, spatial j: 7) { Y[i, j] = P[i, j] * 3.0 }
  block z(spatial i: n, reduce k: 7) { Z[i] = minimum(Y[i, k]) }
}
kernel @blur(X: f32[12, 13]) -> (Y: f32[10, 11]) {
  alloc P: f32[12, 11]
  block p(spatial h: 12, spatial w: 11) {
    P[h, w] = X[h, w] + X[h, w + 1] + X[h, w + 2]
  }
  block y(spatial h: 10, spatial w: 11) {
    Y[h, w] = P[h, w] + P[h + 1, w] * 2.0 + P[h + 2, w]
  }
}
kernel @padded_conv(X: f32[n, 3], W: f32[3, 3, 5]) -> (Y: f32[n, 5]) {
  alloc P: f32[n + 2, 3]
  block p(spatial h: n + 2, spatial c: 3) {
    P[h, c] = select(0 < h && h < n + 1, X[h - 1, c], 0.0)
  }
  block y(spatial h: n, spatial k: 5, reduce r: 3, reduce c: 3) {
    Y[h, k] = sum(P[h + r, c] * W[r, c, k])
  }
}
kernel @guarded_halo(X: f32[n, m]) -> (Y: f32[n, m]) {
  alloc P: f32[n, m]
  block p(spatial i: n, spatial j: m) { P[i, j] = X[i, j] * 2.0 }
  block y(spatial i: n, spatial j: m, reduce r: 3) {
    Y[i, j] = sum(select(0 < i + r && i + r < n + 1, P[i + r - 1, j], 0.0))
  }
}
kernel @clamped_halo(X: f32[11, 4]) -> (Y: f32[11, 4]) {
  alloc P: f32[11, 4]
  block p(spatial i: 11, spatial j: 4) { P[i, j] = X[i, j] + 1.0 }
  block y(spatial i: 11, spatial j: 4, reduce r: 3) {
    Y[i, j] = sum(P[min(max(i + r - 1, 0), 10), j])
  }
}
kernel @strided_conv(X: f32[1, 9, 7, 2], W: f32[3, 3, 2, 3])
    -> (Y: f32[1, 4, 3, 3]) {
  alloc P: f32[1, 9, 7, 2]
  block p(spatial b: 1, spatial h: 9, spatial w: 7, spatial c: 2) {
    P[b, h, w, c] = max(X[b, h, w, c], -1.0)
  }
  block y(spatial b: 1, spatial h: 4, spatial w: 3, spatial k: 3,
          reduce r: 3, reduce s: 3, reduce c: 2) {
    Y[b, h, w, k] = sum(P[b, h * 2 + r, w * 2 + s, c] * W[r, s, c, k])
  }
}
kernel @dilated(X: f32[17, 5], W: f32[3, 5]) -> (Y: f32[11, 5]) {
  alloc P: f32[17, 5]
  block p(spatial h: 17, spatial c: 5) { P[h, c] = -X[h, c] }
  alloc Q: f32[11, 5]
  block q(spatial h: 11, spatial c: 5, reduce r: 3) {
    Q[h, c] = sum(P[h + r * 3, c] * W[r, c])
  }
  block y(spatial h: 11, spatial c: 5) { Y[h, c] = min(Q[h, c], 6.0) }
}
kernel @pool(X: f32[n, 9]) -> (Y: f32[n / 2, 4]) {
  alloc P: f32[n, 9]
  block p(spatial i: n, spatial j: 9) { P[i, j] = X[i, j] * X[i, j] }
  block y(spatial i: n / 2, spatial j: 4, reduce r: 2, reduce s: 3) {
    Y[i, j] = maximum(P[i * 2 + r, j * 2 + s])
  }
}
kernel @upsample(X: f32[n, 5]) -> (Y: f32[n * 2, 15]) {
  alloc P: f32[n, 5]
  block p(spatial i: n, spatial j: 5) { P[i, j] = X[i, j] + 2.0 }
  block y(spatial i: n * 2, spatial j: 15) { Y[i, j] = P[i / 2, j / 3] }
}
kernel @pixel_shuffle(X: f32[n, 3, 6]) -> (Y: f32[n, 2, 3, 3]) {
  alloc P: f32[n, 3, 6]
  block p(spatial h: n, spatial w: 3, spatial c: 6) {
    P[h, w, c] = abs(X[h, w, c])
  }
  alloc Q: f32[n, 2, 3, 3]
  block q(spatial h: n, spatial a: 2, spatial w: 3, spatial b: 3) {
    Q[h, a, w, b] = P[h, w, a * 3 + b]
  }
  block y(spatial h: n, spatial a: 2, spatial w: 3, spatial b: 3) {
    Y[h, a, w, b] = Q[h, a, w, b] + 1.0
  }
}
kernel @flatten(X: f32[n, m]) -> (Y: f32[n * m]) {
  alloc P: f32[n, m]
  block p(spatial i: n, spatial j: m) { P[i, j] = X[i, j] + 1.0 }
  block y(spatial f: n * m) { Y[f] = P[f / m, f % m] }
}
kernel @flip(X: f32[n, 6]) -> (Y: f32[n, 6]) {
  alloc P: f32[6, n]
  block p(spatial i: n, spatial j: 6) { P[j, i] = X[i, j] * 2.0 }
  block y(spatial i: n, spatial j: 6) { Y[i, j] = P[5 - j, n - 1 - i] }
}
kernel @rotate(X: f32[4, 9]) -> (Y: f32[4, 9]) {
  alloc P: f32[4, 9]
  block p(spatial i: 4, spatial j: 9) { P[i, j] = X[i, j] - 2.0 }
  block y(spatial i: 4, spatial j: 9) { Y[i, j] = P[i, (j + 1) % 9] + P[i, j] }
}
kernel @concat(A: f32[n, 3], B: f32[n, 7]) -> (Y: f32[n, 10]) {
  alloc P: f32[n, 3]
  block p(spatial i: n, spatial j: 3) { P[i, j] = A[i, j] * 2.0 }
  alloc Q: f32[n, 7]
  block q(spatial i: n, spatial j: 7) { Q[i, j] = B[i, j] * 3.0 }
  block y(spatial i: n, spatial j: 10) {
    Y[i, j] = select(j < 3, P[i, j], Q[i, j - 3])
  }
}
kernel @gather(X: f32[5, 9], I: i64[n]) -> (Y: f32[n, 9]) {
  alloc P: f32[5, 9]
  block p(spatial i: 5, spatial j: 9) { P[i, j] = X[i, j] + 1.0 }
  alloc J: i64[n]
  block wrap(spatial i: n) { J[i] = I[i] % 5 }
  block y(spatial i: n, spatial j: 9) { Y[i, j] = P[J[i], j] }
}
kernel @center(X: f32[n, 11]) -> (Y: f32[n, 11]) {
  alloc M: f32[n, 1]
  block top(spatial i: n, reduce k: 11) { M[i, 0] = maximum(X[i, k]) }
  alloc E: f32[n, 11]
  block e(spatial i: n, spatial j: 11) { E[i, j] = X[i, j] - M[i, 0] }
  alloc S: f32[n]
  block s(spatial i: n, reduce k: 11) { S[i] = sum(E[i, k]) }
  block y(spatial i: n, spatial j: 11) { Y[i, j] = E[i, j] * S[i] }
}
kernel @argmax(X: f32[n, 21]) -> (Best: f32[n], At: i64[n]) {
  block y(spatial i: n, reduce k: 21) { Best[i], At[i] = argmax(X[i, k], k) }
}
kernel @argmin_position(X: f32[m, 6]) -> (Y: i64[6]) {
  alloc Best: f32[6]
  alloc At: i64[6]
  block p(spatial j: 6, reduce k: m) { Best[j], At[j] = argmin(X[k, j], k) }
  block y(spatial j: 6) { Y[j] = At[j] }
}
kernel @spread(X: f32[n, 4, 5]) -> (Y: f32[n, 5]) {
  alloc Lo: f32[n]
  alloc Hi: f32[n]
  block p(spatial i: n, reduce a: 4, reduce b: 5) {
    Lo[i], Hi[i] = @span(X[i, a, b], X[i, a, b])
  }
  block y(spatial i: n, spatial j: 5) { Y[i, j] = X[i, 0, j] * (Hi[i] - Lo[i]) }
}
kernel @any_positive(X: i8[n, 13]) -> (Y: bool[n]) {
  alloc P: bool[n, 13]
  block p(spatial i: n, spatial j: 13) { P[i, j] = X[i, j] > 2 }
  block y(spatial i: n, reduce k: 13) { Y[i] = any(P[i, k]) }
}
kernel @positions(X: f32[n, 6]) -> (Y: f32[n, 6]) {
  alloc P: f32[n, 6]
  block p(spatial i: n, spatial j: 6) { P[i, j] = f32(i * 6 + j) }
  block y(spatial i: n, spatial j: 6) { Y[i, j] = P[i, j] + X[i, j] * f32(j) }
}
kernel @tiled(X: f32[10, 37]) -> (Y: f32[10]) {
  parallel for i in 10 {
    for ko in 5, ki in 8 {
      block y(spatial row: 10 = i, reduce col: 37 = ko * 8 + ki)
          where ko * 8 + ki < 37 {
        Y[row] = sum(X[row, col])
      }
    }
  }
}
kernel @wide_matmul(A: f32[m, 5], B: f32[5, 70]) -> (Y: f32[m, 70]) {
  block y(spatial i: m, spatial j: 70, reduce k: 5) {
    Y[i, j] = sum(A[i, k] * B[k, j])
  }
}
kernel @integer_matmul(A: u8[m, 8], B: i8[8, n]) -> (Y: i32[m, n]) {
  block y(spatial i: m, spatial j: n, reduce k: 8) {
    Y[i, j] = sum(i32(A[i, k]) * i32(B[k, j]))
  }
}
kernel @conv(X: f32[4, n, 2], W: f32[3, 3, 2, 18]) -> (Y: f32[4, n, 18]) {
  block y(spatial h: 4, spatial w: n, spatial k: 18,
          reduce r: 3, reduce s: 3, reduce c: 2) {
    Y[h, w, k] = sum(W[r, s, c, k] * select(
        0 < h + r && h + r < 5 && 0 < w + s && w + s < n + 1,
        X[h + r - 1, w + s - 1, c], 0.0))
  }
}
kernel @padded_pool(X: f32[7, 13, m]) -> (Y: f32[4, 7, m]) {
  block y(spatial h: 4, spatial w: 7, spatial c: m, reduce r: 3, reduce s: 3) {
    Y[h, w, c] = maximum(select(
        0 < h * 2 + r && h * 2 + r < 8 && 0 < w * 2 + s && w * 2 + s < 14,
        X[h * 2 + r - 1, w * 2 + s - 1, c], -inf))
  }
}
kernel @expand_and_filter(X: f32[n, 3], V: f32[3, 20], W: f32[3, 20])
    -> (Y: f32[n, 20]) {
  alloc P: f32[n, 20]
  block p(spatial h: n, spatial c: 20, reduce k: 3) {
    P[h, c] = sum(X[h, k] * V[k, c])
  }
  alloc E: f32[n, 20]
  block e(spatial h: n, spatial c: 20) { E[h, c] = max(P[h, c], 0.0) }
  block y(spatial h: n, spatial c: 20, reduce r: 3) {
    Y[h, c] = sum(W[r, c] * select(0 < h + r && h + r < n + 1, E[h + r - 1, c], 0.0))
  }
}
kernel @winograd(X: f32[n, 10], U: f32[4, 10]) -> (Y: f32[n, 10]) {
  alloc D: f32[(n + 1) / 2, 4, 10]
  block d(spatial t: (n + 1) / 2, spatial i: 4, spatial c: 10) {
    D[t, i, c] = select(0 < t * 2 + i && t * 2 + i < n + 1, X[t * 2 + i - 1, c], 0.0)
  }
  alloc M: f32[(n + 1) / 2, 4, 10]
  block m(spatial t: (n + 1) / 2, spatial i: 4, spatial c: 10) {
    M[t, i, c] = U[i, c] * select(i == 0, D[t, 0, c] - D[t, 2, c],
                           select(i == 1, D[t, 1, c] + D[t, 2, c],
                           select(i == 2, D[t, 2, c] - D[t, 1, c],
                                          D[t, 1, c] - D[t, 3, c])))
  }
  block y(spatial h: n, spatial c: 10) {
    Y[h, c] = M[h / 2, 1, c] + select(h % 2 == 0, M[h / 2, 0, c] + M[h / 2, 2, c],
                                                  -M[h / 2, 2, c] - M[h / 2, 3, c])
  }
}
kernel @crowded_rows(X: f32[5, 256]) -> (Y: f32[4, 256]) {
  alloc P: f32[5, 256]
  block p(spatial i: 5, spatial j: 256) { P[i, j] = X[i, j] * 2.0 }
  block y(spatial i: 4, spatial j: 256) { Y[i, j] = P[i, j] - P[i + 1, 255 - j] }
}
kernel @gather_columns(X: f32[n, 9], I: i32[21]) -> (Y: f32[n, 21]) {
  alloc P: f32[n, 21]
  block p(spatial i: n, spatial j: 21) { P[i, j] = X[i, i64(I[j]) + 4] }
  block y(spatial i: n, spatial j: 21) { Y[i, j] = P[i, j] + 1.0 }
}
kernel @byte_product(A: u8[m, 12], B: i8[12, 19]) -> (Y: i32[m, 19]) {
  block y(spatial i: m, spatial j: 19, reduce k: 12) {
    Y[i, j] = sum(i32(A[i, k]) * i32(B[k, j]))
  }
}
kernel @byte_window(X: u8[n, d], W: i8[16, 3, d]) -> (Y: i32[n, 16]) {
  block y(spatial i: n, spatial j: 16, reduce r: 3, reduce k: d) {
    Y[i, j] = sum(i32(W[j, r, k]) * i32(select(i + r < n, X[i + r, k], 7)))
  }
}
kernel @short_product(A: i16[5, 7], B: i16[7, n]) -> (Y: i32[5, n]) {
  block y(spatial i: 5, spatial j: n, reduce k: 7) {
    Y[i, j] = sum(i32(A[i, k]) * i32(B[k, j]))
  }
}
kernel @histogram(I: i64[n, 6]) -> (Y: f32[3, 9]) {
  alloc Count: f32[9]
  for a in n, b in 6 { Count[I[a, b] + 4] = Count[I[a, b] + 4] + 1.0 }
  block y(spatial i: 3, spatial j: 9) { Y[i, j] = Count[j] * f32(i) }
}
)";

} // namespace plait
