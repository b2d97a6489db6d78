#include "ir/text/Weights.h"

#include "ir/support/Names.h"

#include "llvm/ADT/SmallString.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/xxhash.h"

#include <bit>
#include <cstring>

namespace plait {
namespace {

constexpr int64_t alignment = 64;
constexpr uint64_t formatVersion = 1;

struct Header {
  std::array<char, 8> magic = {'P', 'L', 'A', 'I', 'T', 'W', 'T', 'S'};
  uint64_t version = formatVersion;
  uint64_t fileBytes = 0;
  uint64_t hash = 0;
  std::array<char, 32> reserved = {};
};

static_assert(sizeof(Header) == alignment);
static_assert(std::endian::native == std::endian::little,
              "weights files are little-endian and are mapped as they are");

} // namespace

static std::string spellHash(uint64_t hash) { return format("{0:x-16}", hash); }

static uint64_t hashBytes(const void *data, size_t size) {
  return llvm::xxh3_64bits(ArrayRef(static_cast<const uint8_t *>(data), size));
}

int64_t WeightsWriter::add(const Tensor &tensor) {
  int64_t offset = int64_t(sizeof(Header)) + payloadBytes;
  payloadBytes += int64_t(llvm::alignTo(tensor.bytes(), alignment));
  uint64_t chain[] = {contentHash, hashBytes(tensor.data(), tensor.bytes())};
  contentHash = hashBytes(chain, sizeof(chain));
  tensors.push_back(tensor);
  return offset;
}

std::string WeightsWriter::hash() const { return spellHash(contentHash); }

void WeightsWriter::write(llvm::raw_ostream &os) const {
  Header header{.fileBytes = sizeof(Header) + payloadBytes,
                .hash = contentHash};
  os.write(reinterpret_cast<const char *>(&header), sizeof(header));
  for (const Tensor &tensor : tensors) {
    os.write(static_cast<const char *>(tensor.data()), tensor.bytes());
    os.write_zeros(llvm::alignTo(tensor.bytes(), alignment) - tensor.bytes());
  }
}

static std::unique_ptr<llvm::MemoryBuffer> mapFile(StringRef folder,
                                                   StringRef name) {
  namespace fs = llvm::sys::fs;
  if (name.contains('/') || name.contains('\0') || name == "..")
    fail({}, "the weights file {0} must be a plain name in the module's folder",
         quoted(name));
  llvm::SmallString<128> path(folder);
  llvm::sys::path::append(path, name);

  fs::file_status status;
  std::error_code error = fs::status(path, status, /*follow=*/false);
  if (!error && !fs::is_regular_file(status))
    fail({},
         "the weights file {0} must be a regular file, not a link or folder",
         quoted(path));
  auto file = llvm::MemoryBuffer::getFile(
      path, /*IsText=*/false, /*RequiresNullTerminator=*/false,
      /*IsVolatile=*/false, llvm::Align(alignment));
  if (!file)
    fail({}, "cannot read the weights file {0}: {1}", quoted(path),
         file.getError().message());
  return std::move(*file);
}

WeightsReader::WeightsReader(StringRef folder, StringRef fileName,
                             StringRef hash)
    : name(quoted(fileName)), file(mapFile(folder, fileName)) {
  Header header;
  StringRef magic(header.magic.data(), header.magic.size());
  if (file->getBufferSize() < sizeof(Header) ||
      !file->getBuffer().starts_with(magic))
    fail({}, "{0} is not a plait weights file", name);
  std::memcpy(&header, file->getBufferStart(), sizeof(header));
  if (header.version != formatVersion)
    unsupported({}, "{0} has format version {1}, but this plait reads {2}",
                name, header.version, formatVersion);
  if (header.fileBytes != file->getBufferSize())
    fail({}, "{0} is damaged: it should have {1} bytes, but has {2}", name,
         header.fileBytes, file->getBufferSize());
  if (spellHash(header.hash) != hash)
    fail({},
         "{0} does not belong to this module: its hash is {1}; save the module "
         "again to get a matching pair",
         name, quoted(spellHash(header.hash)));
}

Tensor WeightsReader::read(const Type &type, int64_t offset) const {
  int64_t bytes = type.bytes().constantTerm();
  auto size = int64_t(file->getBufferSize());
  if (offset < int64_t(sizeof(Header)) || offset % alignment != 0)
    fail({}, "an offset in {0} must be a positive multiple of {1}, found {2}",
         name, alignment, offset);
  if (bytes > size - offset)
    fail({}, "the {0} bytes at offset {1} reach past the end of {2}, at {3}",
         bytes, offset, name, size);
  StringRef data = file->getBuffer().substr(offset, bytes);
  if (type.dtype == DType::Bool &&
      llvm::any_of(data.bytes(), [](uint8_t byte) { return byte > 1; }))
    fail({}, "the bytes at offset {0} of {1} are not all 0 or 1, as bool needs",
         offset, name);
  return {type.dtype, *type.staticShape(), {file, data.data()}};
}

} // namespace plait
