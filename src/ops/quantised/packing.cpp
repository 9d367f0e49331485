// Small codes packed tightly into bytes or 32-bit words.
#include <algorithm>
#include <bit>

#include "base/dtype.hpp"
#include "ops/families.hpp"

namespace planish {
namespace {

/// Each group of codes is one number in base `radix`, stored lowest bit first in `width` bits.
struct Packing {
  explicit Packing(const Attributes& attrs) {
    require(attrs.has("bits") != attrs.has("radix") && attrs.has("radix") == attrs.has("group_size"),
            "needs either bits, or both radix and group_size");
    if (attrs.has("bits")) {
      const int64_t bits = attrs.get_int("bits");
      require(bits >= 1 && bits <= 8, "bits must lie between 1 and 8, but is {}", bits);
      radix = int64_t{1} << bits;
    } else {
      radix = attrs.get_int("radix");
      group_size = attrs.get_int("group_size");
      require(radix >= 2 && radix <= 256, "radix must lie between 2 and 256, but is {}", radix);
      require(group_size > 0, "group_size must be positive, but is {}", group_size);
    }
    for (int64_t i = 0; i < group_size; ++i) {
      require(limit <= INT64_MAX / radix, "{} codes in base {} do not fit in 63 bits", group_size, radix);
      limit *= radix;
    }
    width = static_cast<int64_t>(std::bit_width(static_cast<uint64_t>(limit - 1)));
  }

  Dim words_for(const Dim& codes, DType word) const {
    require(word == DType::uint8 || word == DType::uint32, "the words must be uint8 or uint32, but are {}",
            word);
    return ceil_div(ceil_div(codes, Dim(group_size)) * width, Dim(bit_width(word)));
  }

  int64_t radix = 2;
  int64_t group_size = 1;
  int64_t limit = 1;
  int64_t width = 0;
};

/// One row of words, read or written as a stream of bits.
template <class Word>
struct BitRow {
  static constexpr int64_t kWordBits = 8 * sizeof(Word);

  /// Calls `body(word, shift within it, bits done, bits now)` for the pieces of the next `width` bits.
  template <class Body>
  void step(int64_t width, Body body) {
    for (int64_t done = 0; done < width;) {
      const int64_t shift = position % kWordBits;
      const int64_t count = std::min(width - done, kWordBits - shift);
      body(words[position / kWordBits * stride], shift, done, count);
      done += count;
      position += count;
    }
  }

  Word* words;
  int64_t stride;
  int64_t position = 0;
};

size_t packed_axis(const Attributes& attrs, size_t rank) {
  return normalise_axis(attrs.get_int("axis", -1), rank);
}

struct Row {
  int64_t first_code;
  int64_t first_word;
  int64_t stride;
  int64_t code_count;
};

void for_each_row(const Attributes& attrs, const Tensor& codes, const Tensor& words,
                  FunctionRef<void(const Row&)> visit) {
  if (codes.size() == 0) return;
  const size_t axis = packed_axis(attrs, codes.rank());
  const int64_t slabs = product(codes.shape(), 0, axis);
  const int64_t stride = product(codes.shape(), axis + 1, codes.rank());
  for (int64_t slab = 0; slab < slabs; ++slab) {
    for (int64_t i = 0; i < stride; ++i) {
      visit({slab * (codes.size() / slabs) + i, slab * (words.size() / slabs) + i, stride,
             codes.shape()[axis]});
    }
  }
}

void infer_pack(InferContext& ctx) {
  const Packing packing(ctx.attrs());
  require(ctx.dtype(0) == DType::uint8, "the codes must be uint8, but are {}", ctx.dtype(0));
  const DType word = dtype_from_code(ctx.attrs().get_int("output_type", static_cast<int64_t>(DType::uint8)));
  ctx.set_dtype(0, word);
  Dims shape = ctx.shape(0);
  Dim& length = shape[packed_axis(ctx.attrs(), shape.size())];
  length = packing.words_for(length, word);
  ctx.set_shape(0, shape);
}

void run_pack(KernelContext& ctx) {
  const Packing packing(ctx.attrs());
  Tensor& words = ctx.output(0);
  dispatch<uint8_t, uint32_t>(words.dtype(), [&]<class Word>(Word) {
    std::ranges::fill(words.values<Word>(), 0);
    for_each_row(ctx.attrs(), ctx.input(0), words, [&](const Row& row) {
      const uint8_t* codes = ctx.input(0).data<uint8_t>() + row.first_code;
      BitRow<Word> bits{words.data<Word>() + row.first_word, row.stride};
      for (int64_t first = 0; first < row.code_count; first += packing.group_size) {
        uint64_t number = 0;
        for (int64_t i = std::min(first + packing.group_size, row.code_count); i-- > first;) {
          const int64_t code = codes[i * row.stride];
          require(code < packing.radix, "the code {} is not below {}", code, packing.radix);
          number = number * packing.radix + code;
        }
        bits.step(packing.width, [&](Word& word, int64_t shift, int64_t done, int64_t) {
          word |= static_cast<Word>(number >> done << shift);
        });
      }
    });
  });
}

void infer_unpack(InferContext& ctx) {
  const Packing packing(ctx.attrs());
  ctx.set_dtype(0, DType::uint8);
  Dims shape = ctx.shape(0);
  const size_t axis = packed_axis(ctx.attrs(), shape.size());
  shape[axis] = Dim();
  ctx.set_shape(0, shape);
  const Dims count = ctx.elements(1);
  require(count.size() == 1, "count must be a single value, but has {}", count.size());
  shape[axis] = count[0];
  ctx.set_shape(0, shape);
  const Dim needed = packing.words_for(count[0], ctx.dtype(0));
  require(!differ(needed, ctx.shape(0)[axis]), "{} codes take {} words, but there are {}", count[0], needed,
          ctx.shape(0)[axis]);
}

void run_unpack(KernelContext& ctx) {
  const Packing packing(ctx.attrs());
  const Tensor& words = ctx.input(0);
  dispatch<uint8_t, uint32_t>(words.dtype(), [&]<class Word>(Word) {
    for_each_row(ctx.attrs(), ctx.output(0), words, [&](const Row& row) {
      uint8_t* codes = ctx.output(0).data<uint8_t>() + row.first_code;
      BitRow<const Word> bits{words.data<Word>() + row.first_word, row.stride};
      for (int64_t first = 0; first < row.code_count; first += packing.group_size) {
        int64_t number = 0;
        bits.step(packing.width, [&](Word word, int64_t shift, int64_t done, int64_t count) {
          number |= (word >> shift & ((int64_t{1} << count) - 1)) << done;
        });
        require(number < packing.limit, "the packed group {} is not below {}", number, packing.limit);
        for (int64_t i = first; i < std::min(first + packing.group_size, row.code_count); ++i) {
          codes[i * row.stride] = static_cast<uint8_t>(number % packing.radix);
          number /= packing.radix;
        }
      }
    });
  });
}

}  // namespace

OpList packing_operators() {
  return {
      {.name = "Pack",
       .since = 29,
       .attributes = "axis bits group_size output_type radix",
       .infer = infer_pack,
       .run = run_pack},
      {.name = "Unpack",
       .since = 29,
       .inputs = {2},
       .attributes = "axis bits group_size radix",
       .infer = infer_unpack,
       .run = run_unpack},
  };
}

}  // namespace planish
