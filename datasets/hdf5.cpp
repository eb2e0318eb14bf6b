#include <hdf5.h>

#include <ebb/datasets/hdf5.hpp>
#include <ebb/tensor/core/observer.hpp>
#include <ebb/tensor/core/tensor_impl.hpp>
#include <ebb/tensor/io/atomic_file.hpp>
#include <ebb/tensor/io/file_kind.hpp>
#include <ebb/tensor/io/stored.hpp>
#include <mutex>

namespace ebb::datasets {

using namespace detail;

namespace {

using Kind = StoredType::Kind;

/// One use of libhdf5, which is not always built for threads and by default prints its errors.
class Session {
 public:
  Session(std::string_view op, const std::filesystem::path& path) : context(file_context(op, path)), lock_(mutex()) {
    refuse_while_frozen(op);
    H5Eget_auto2(H5E_DEFAULT, &printer_, &printer_data_);
    H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
  }
  ~Session() { H5Eset_auto2(H5E_DEFAULT, printer_, printer_data_); }
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;

  const std::string context;

 private:
  static std::mutex& mutex() {
    static std::mutex instance;
    return instance;
  }

  std::scoped_lock<std::mutex> lock_;
  H5E_auto2_t printer_ = nullptr;
  void* printer_data_ = nullptr;
};

/// Throws the library's innermost reason for a negative result.
template <class Result>
Result checked(const std::string& context, Result result) {
  if (result >= 0) return result;
  std::string reason = "libhdf5 failed";
  const auto keep = [](unsigned, const H5E_error2_t* error, void* text) {
    if (error->desc != nullptr) *static_cast<std::string*>(text) = error->desc;
    return herr_t{0};
  };
  H5Ewalk2(H5E_DEFAULT, H5E_WALK_DOWNWARD, keep, &reason);
  fail(context, reason);
}

class Handle {
 public:
  Handle(const std::string& context, hid_t id) : id_(checked(context, id)) {}
  ~Handle() { H5Idec_ref(id_); }
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;

  operator hid_t() const { return id_; }

 private:
  hid_t id_;
};

hid_t half_type(size_t mantissa_bits) {
  const size_t exponent_bits = 15 - mantissa_bits;
  const hid_t type = H5Tcopy(H5T_IEEE_F32LE);
  H5Tset_fields(type, 15, mantissa_bits, exponent_bits, 0, mantissa_bits);
  H5Tset_size(type, 2);
  H5Tset_ebias(type, (size_t{1} << (exponent_bits - 1)) - 1);
  return type;
}

/// h5py's bool.
hid_t truth_type() {
  const hid_t type = H5Tenum_create(H5T_STD_I8LE);
  for (const int8_t value : {int8_t{0}, int8_t{1}}) H5Tenum_insert(type, value != 0 ? "TRUE" : "FALSE", &value);
  return type;
}

/// As h5py has it: a compound of the members "r" and "i".
hid_t complex_type(int64_t size) {
  const auto bytes = static_cast<size_t>(size);
  const hid_t part = size == 8 ? H5T_IEEE_F32LE : H5T_IEEE_F64LE;
  const hid_t type = H5Tcreate(H5T_COMPOUND, bytes);
  H5Tinsert(type, "r", 0, part);
  H5Tinsert(type, "i", bytes / 2, part);
  return type;
}

/// A new, little-endian type.
hid_t type_for(StoredType stored) {
  if (stored.kind == Kind::complex) return complex_type(stored.size);
  if (stored.kind == Kind::boolean) return truth_type();
  if (stored.kind == Kind::bfloat) return half_type(7);
  if (stored.kind == Kind::real)
    return stored.size == 2 ? half_type(10) : H5Tcopy(stored.size == 4 ? H5T_IEEE_F32LE : H5T_IEEE_F64LE);
  const hid_t type = H5Tcopy(stored.kind == Kind::signed_integer ? H5T_STD_I8LE : H5T_STD_U8LE);
  H5Tset_precision(type, static_cast<size_t>(8 * stored.size));
  return type;
}

std::optional<StoredType> stored_type(const std::string& context, hid_t type) {
  const auto size = static_cast<int64_t>(H5Tget_size(type));
  std::optional<StoredType> stored;
  if (H5Tget_class(type) == H5T_INTEGER) {
    stored = {H5Tget_sign(type) == H5T_SGN_NONE ? Kind::unsigned_integer : Kind::signed_integer, size};
  } else if (H5Tget_class(type) == H5T_FLOAT) {
    stored = {size == 2 && H5Tget_ebias(type) == 127 ? Kind::bfloat : Kind::real, size};
  } else if (H5Tequal(type, Handle(context, truth_type())) > 0) {
    stored = {Kind::boolean, size};
  } else if ((size == 8 || size == 16) && H5Tequal(type, Handle(context, complex_type(size))) > 0) {
    stored = {Kind::complex, size};
  }
  return stored && stored->dtype() ? stored : std::nullopt;
}

std::string dataset_context(const Session& session, const std::string& name) {
  return join({session.context, ": dataset \"", name, "\""});
}

class Reader {
 public:
  Reader(std::string_view op, const std::filesystem::path& path, std::optional<int64_t> max_bytes = {})
      : session_(op, path),
        size_(checked_size(session_.context, path)),
        file_(session_.context, H5Fopen(path.c_str(), H5F_ACC_RDONLY, H5P_DEFAULT)),
        access_(session_.context, H5Pcreate(H5P_DATASET_ACCESS)),
        budget_(max_bytes, size_) {
    H5Pset_elink_cb(access_, [](auto...) { return herr_t{-1}; }, nullptr);
  }

  /// Every path to a dataset, and every link that leads nowhere in this file.
  std::map<std::string, TensorInfo> list() {
    std::map<std::string, TensorInfo> found;
    std::vector<ObjectId> above;
    reading(session_.context, [&] { list_group(file_, "", above, found); });
    return found;
  }

  Tensor read(const std::string& name) {
    const std::string context = dataset_context(session_, name);
    const hid_t id = H5Dopen2(file_, name.c_str(), access_);
    if (H5L_info_t link{};
        id < 0 && H5Lget_info(file_, name.c_str(), &link, access_) >= 0 && link.type != H5L_TYPE_HARD)
      fail(context, "this link leads to another file or to no dataset", kReadOthersByName);
    check(id >= 0, context, "the file has no such dataset, or it is damaged");
    const Handle dataset(context, id);
    const Handle creation(context, H5Dget_create_plist(dataset));
    check(H5Pget_external_count(creation) == 0 && H5Pget_layout(creation) != H5D_VIRTUAL, context,
          "its values lie in other files", kReadOthersByName);
    check(H5Dget_storage_size(dataset) <= static_cast<hsize_t>(size_), context, "the file is truncated");
    const std::optional<StoredType> type = stored_type(context, Handle(context, H5Dget_type(dataset)));
    if (!type) fail(context, "it does not hold booleans, integers or floats of up to 64 bits", kReadOthersByName);
    const StoredType stored = *type;
    const Shape shape = shape_of(context, Handle(context, H5Dget_space(dataset)));
    budget_.spend(context, stored.dtype().value(), shape);
    return read_elements(context, stored, shape, [&](void* data, int64_t bytes) {
      std::fill_n(static_cast<char*>(data), bytes, 0);  // what was never written may have no fill value
      if (bytes > 0)
        checked(context, H5Dread(dataset, Handle(context, type_for(stored)), H5S_ALL, H5S_ALL, H5P_DEFAULT, data));
    });
  }

 private:
  using ObjectId = std::pair<unsigned long, unsigned long>;

  static int64_t checked_size(const std::string& context, const std::filesystem::path& path) {
    std::error_code ignored;
    check(!std::filesystem::is_fifo(path, ignored), context, "libhdf5 cannot read a pipe");
    const InputFile file(context, path);
    if (H5Fis_hdf5(path.c_str()) == 0) refuse_file(context, file.start(), "an HDF5 file", "it has no signature");
    return file.size();
  }

  /// H5Lvisit would follow no soft link, and list a group with two names only once.
  void list_group(hid_t group, const std::string& prefix, std::vector<ObjectId>& above,
                  std::map<std::string, TensorInfo>& found) {
    constexpr size_t kDeepest = 64;
    const std::string& context = session_.context;
    H5G_stat_t status{};
    checked(context, H5Gget_objinfo(group, ".", true, &status));
    const ObjectId id{status.objno[0], status.objno[1]};
    if (std::ranges::count(above, id) > 0) return;  // all of it has shorter names
    check(above.size() < kDeepest, context, "its groups lie more than ", kDeepest, " deep");
    above.push_back(id);
    for (const std::string& name : links_in(group)) {
      check(++links_ <= size_, context, "its links make more paths than the file has bytes", kReadOthersByName);
      const hid_t opened = H5Oopen(group, name.c_str(), access_);
      if (opened < 0) {
        found[prefix + name] = {};
        continue;
      }
      const Handle object(context, opened);
      if (H5Iget_type(object) == H5I_GROUP) list_group(object, prefix + name + "/", above, found);
      if (H5Iget_type(object) == H5I_DATASET) found[prefix + name] = info_of(object);
    }
    above.pop_back();
  }

  std::vector<std::string> links_in(hid_t group) const {
    std::vector<std::string> names;
    const auto keep = [](hid_t, const char* name, const H5L_info_t*, void* list) {
      static_cast<std::vector<std::string>*>(list)->emplace_back(name);
      return herr_t{0};
    };
    checked(session_.context, H5Literate(group, H5_INDEX_NAME, H5_ITER_INC, nullptr, keep, &names));
    return names;
  }

  TensorInfo info_of(hid_t dataset) const {
    const std::string& context = session_.context;
    const Handle space(context, H5Dget_space(dataset));
    if (H5Sget_simple_extent_ndims(space) > static_cast<int>(kMaxRank)) return {};
    const std::optional<StoredType> type = stored_type(context, Handle(context, H5Dget_type(dataset)));
    return {type ? type->dtype() : std::nullopt, shape_of(context, space)};
  }

  static Shape shape_of(const std::string& context, hid_t space) {
    if (H5Sget_simple_extent_type(space) == H5S_NULL) return {0};
    std::vector<hsize_t> sizes(static_cast<size_t>(checked(context, H5Sget_simple_extent_ndims(space))));
    check(sizes.size() <= kMaxRank, context, "it has more than ", kMaxRank, " dimensions");
    checked(context, H5Sget_simple_extent_dims(space, sizes.data(), nullptr));
    return std::vector<int64_t>(sizes.begin(), sizes.end());
  }

  Session session_;
  int64_t size_;
  Handle file_;
  Handle access_;  // refuses links to other files
  ByteBudget budget_;
  int64_t links_ = 0;
};

void write_dataset(const std::string& context, hid_t file, const std::string& name, const Tensor& tensor) {
  check(tensor.defined(), context, "the tensor is undefined");
  const Tensor values = tensor.detach().contiguous().to(Device::cpu);
  const std::vector<hsize_t> sizes(values.shape().begin(), values.shape().end());
  const Handle space(context, H5Screate_simple(static_cast<int>(sizes.size()), sizes.data(), nullptr));
  const Handle type(context, type_for(StoredType::of(values.dtype())));
  const Handle link(context, H5Pcreate(H5P_LINK_CREATE));
  H5Pset_create_intermediate_group(link, 1);
  H5Pset_char_encoding(link, H5T_CSET_UTF8);
  const Handle dataset(context, H5Dcreate2(file, name.c_str(), type, space, link, H5P_DEFAULT, H5P_DEFAULT));
  checked(context, H5Dwrite(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, elements(values, Access::read).data()));
}

}  // namespace

StateDict load_hdf5(const std::filesystem::path& path, const LoadOptions& options) {
  Reader reader("load_hdf5", path, options.max_bytes);
  StateDict tensors;
  std::vector<std::string> names = options.names;
  if (names.empty()) {
    for (const auto& [name, info] : reader.list()) names.push_back(name);
  }
  for (const std::string& name : names) tensors.emplace(name, reader.read(name));
  return tensors;
}

std::map<std::string, TensorInfo> list_hdf5(const std::filesystem::path& path) {
  return Reader("list_hdf5", path).list();
}

Tensor load_hdf5_dataset(const std::filesystem::path& path, const std::string& name, const LoadOptions& options) {
  return Reader("load_hdf5_dataset", path, options.max_bytes).read(name);
}

// The file is made in memory, because libhdf5 cannot close one on a full disk.
void save_hdf5(const std::filesystem::path& path, const StateDict& tensors) {
  constexpr size_t kGrowth = size_t{1} << 22;
  const Session session("save_hdf5", path);
  const std::string& context = session.context;
  const Handle access(context, H5Pcreate(H5P_FILE_ACCESS));
  checked(context, H5Pset_fapl_core(access, kGrowth, false));
  const Handle file(context,
                    H5Fcreate("/dev/null/ebb", H5F_ACC_TRUNC, H5P_DEFAULT, access));  // a name that no file has
  for (const auto& [name, tensor] : tensors) write_dataset(dataset_context(session, name), file, name, tensor);
  checked(context, H5Fflush(file, H5F_SCOPE_LOCAL));
  std::string image(static_cast<size_t>(checked(context, H5Fget_file_image(file, nullptr, 0))), '\0');
  checked(context, H5Fget_file_image(file, image.data(), image.size()));
  write_whole_file(context, path, image);
}

}  // namespace ebb::datasets
