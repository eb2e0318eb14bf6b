// The recurrent cells, with PyTorch's order of gates. A backend includes this file as it does formulas.inl.
//
// `Io` moves values of type V to and from memory of type T, through load(from) and store(value, to).

/// Some neighbouring hidden units of one sequence, in arrays that have several vectors to a row.
template <class Io>
struct Units {
  using V = typename Io::V;
  using T = typename Io::T;

  EBB_FORMULA int64_t offset(int64_t vectors, int64_t which) const { return (row * vectors + which) * hidden + unit; }
  EBB_FORMULA V get(const std::byte* array, int64_t vectors, int64_t which) const {
    return io.load(reinterpret_cast<const T*>(array) + offset(vectors, which));
  }
  template <class... Values>
  EBB_FORMULA void put(std::byte* array, Values... values) const {
    if (array == nullptr) return;
    int64_t which = 0;
    (io.store(values, reinterpret_cast<T*>(array) + offset(sizeof...(Values), which++)), ...);
  }

  Io io;
  int64_t hidden, row, unit;
};

template <class V>
EBB_FORMULA V logistic(V x) {
  return V(1) / one_plus_exp(-x);
}

template <class Io>
EBB_FORMULA void cell_forward(const CellStep& step, const Units<Io>& at) {
  using V = typename Io::V;
  const int64_t gates = gates_of(step.cell);
  const auto input = [&](int64_t gate) { return at.get(step.from_input, gates, gate); };
  const auto hidden = [&](int64_t gate) { return at.get(step.from_hidden, gates, gate); };
  if (step.cell == Cell::lstm) {
    const V i = logistic(input(0) + hidden(0));
    const V f = logistic(input(1) + hidden(1));
    const V g = tanh(input(2) + hidden(2));
    const V o = logistic(input(3) + hidden(3));
    const V c = f * at.get(step.before, 2, 1) + i * g;
    at.put(step.after, o * tanh(c), c);
    at.put(step.activations, i, f, g, o);
  } else if (step.cell == Cell::gru) {
    const V r = logistic(input(0) + hidden(0));
    const V z = logistic(input(1) + hidden(1));
    const V n = tanh(input(2) + r * hidden(2));
    at.put(step.after, n + z * (at.get(step.before, 1, 0) - n));
    at.put(step.activations, r, z, n, hidden(2));
  } else {
    const V sum = input(0) + hidden(0);
    at.put(step.after, step.cell == Cell::tanh ? tanh(sum) : select(sum < V(0), V(0), sum));
  }
}

/// `dh` is the whole gradient of h.
template <class Io, class V>
EBB_FORMULA void cell_backward(const CellStep& step, const Units<Io>& at, V dh) {
  const V one(1);
  const auto kept = [&](int64_t which) { return at.get(step.activations, 4, which); };
  if (step.cell == Cell::lstm) {
    const auto [i, f, g, o] = std::array{kept(0), kept(1), kept(2), kept(3)};
    const V squashed = tanh(at.get(step.after, 2, 1));
    const V dc = at.get(step.upstream, 2, 1) + at.get(step.carried, 2, 1) + dh * o * (one - squashed * squashed);
    at.put(step.from_input, dc * g * i * (one - i), dc * at.get(step.before, 2, 1) * f * (one - f),
           dc * i * (one - g * g), dh * squashed * o * (one - o));
    at.put(step.carried, V(0), dc * f);
  } else if (step.cell == Cell::gru) {
    const auto [r, z, n, hidden] = std::array{kept(0), kept(1), kept(2), kept(3)};
    const V dn = dh * (one - z) * (one - n * n);
    const V dr = dn * hidden * r * (one - r);
    const V dz = dh * (at.get(step.before, 1, 0) - n) * z * (one - z);
    at.put(step.from_input, dr, dz, dn);
    at.put(step.from_hidden, dr, dz, dn * r);
    at.put(step.carried, dh * z);
  } else {
    const V h = at.get(step.after, 1, 0);
    at.put(step.from_input, step.cell == Cell::tanh ? dh * (one - h * h) : select(h <= V(0), V(0), dh));
    at.put(step.carried, V(0));
  }
}

/// Past a sequence's end, the state and its gradient pass through unchanged.
template <class Io>
EBB_FORMULA void cell_step(const CellStep& step, const Units<Io>& at) {
  using V = typename Io::V;
  using T = typename Io::T;
  const int64_t states = states_of(step.cell);
  const bool has_ended = step.lengths != nullptr && step.time >= step.lengths[at.row];
  const auto set = [&](std::byte* array, int64_t vectors, int64_t which, V value) {
    at.io.store(value, reinterpret_cast<T*>(array) + at.offset(vectors, which));
  };
  if (step.upstream == nullptr) {
    if (!has_ended) return cell_forward(step, at);
    for (int64_t i = 0; i < states; ++i) set(step.after, states, i, at.get(step.before, states, i));
    at.put(step.activations, V(0), V(0), V(0), V(0));
    return;
  }
  const V dh = at.get(step.upstream, states, 0) + at.get(step.carried, states, 0) + at.get(step.through_weight, 1, 0);
  if (!has_ended) return cell_backward(step, at, dh);
  set(step.carried, states, 0, dh);
  if (states == 2) set(step.carried, 2, 1, at.get(step.upstream, 2, 1) + at.get(step.carried, 2, 1));
  for (int64_t gate = 0; gate < gates_of(step.cell); ++gate) {
    set(step.from_input, gates_of(step.cell), gate, V(0));
    set(step.from_hidden, gates_of(step.cell), gate, V(0));
  }
}
