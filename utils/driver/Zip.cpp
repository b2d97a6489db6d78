#include "utils/driver/Zip.h"

#include "ir/support/Names.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/StringExtras.h"

#define ZLIB_CONST
#include <zlib.h>

namespace plait {
namespace {

constexpr StringRef localSignature = "PK\x03\x04";
constexpr StringRef entrySignature = "PK\x01\x02";
constexpr StringRef endSignature = "PK\x05\x06";
constexpr StringRef end64Signature = "PK\x06\x06";
constexpr StringRef locator64Signature = "PK\x06\x07";
constexpr size_t endSize = 22;
constexpr size_t locator64Size = 20;

/// Reads little-endian fields, and refuses to run past the end.
struct Cursor {
  StringRef rest;
  StringRef label;

  StringRef take(uint64_t size) {
    if (size > rest.size())
      refuse();
    StringRef bytes = rest.take_front(size);
    rest = rest.drop_front(size);
    return bytes;
  }

  uint64_t number(size_t size) {
    uint64_t value = 0;
    for (uint8_t byte : llvm::reverse(take(size)))
      value = value << 8 | byte;
    return value;
  }

  /// A cursor behind `signature`, which has to stand at `offset`.
  Cursor record(uint64_t offset, StringRef signature) const {
    Cursor cursor = *this;
    cursor.take(offset);
    if (cursor.take(signature.size()) != signature)
      refuse();
    return cursor;
  }

  [[noreturn]] void refuse() const {
    fail({}, "'{0}' is truncated, or is not a ZIP archive", label);
  }
};

struct Directory {
  uint64_t entries;
  uint64_t offset;
};

Directory findDirectory(const Cursor &archive) {
  StringRef bytes = archive.rest;
  if (bytes.size() < endSize)
    archive.refuse();
  size_t position =
      bytes.drop_back(endSize - endSignature.size()).rfind(endSignature);
  Cursor end = archive.record(position, endSignature);

  bool is64 =
      position >= locator64Size &&
      bytes.substr(position - locator64Size).starts_with(locator64Signature);
  if (is64) {
    Cursor locator =
        archive.record(position - locator64Size, locator64Signature);
    locator.take(4); // The disk.
    end = archive.record(locator.number(8), end64Signature);
  }
  end.take(is64 ? 28 : 6); // Versions, disks and the entries on this disk.
  uint64_t entries = end.number(is64 ? 8 : 2);
  end.take(is64 ? 8 : 4); // The directory's size.
  return {entries, end.number(is64 ? 8 : 4)};
}

struct Member {
  enum Method : uint8_t { Stored = 0, Deflated = 8 };

  StringRef name;
  bool isEncrypted;
  uint64_t method, checksum, packedSize, size, offset;
};

/// A field that does not fit in 32 bits stands in the ZIP64 extra block.
void readWideFields(Cursor extras, Member &member) {
  constexpr uint64_t zip64Tag = 1;
  while (extras.rest.size() >= 4) {
    uint64_t tag = extras.number(2);
    Cursor block{extras.take(extras.number(2)), extras.label};
    if (tag != zip64Tag)
      continue;
    for (uint64_t *field : {&member.size, &member.packedSize, &member.offset})
      if (*field == UINT32_MAX)
        *field = block.number(8);
  }
}

Member readEntry(Cursor &directory) {
  Member member{};
  directory = directory.record(0, entrySignature);
  directory.take(4); // Versions.
  member.isEncrypted = directory.number(2) & 1;
  member.method = directory.number(2);
  directory.take(4); // The time and date.
  member.checksum = directory.number(4);
  member.packedSize = directory.number(4);
  member.size = directory.number(4);
  uint64_t nameSize = directory.number(2);
  uint64_t extraSize = directory.number(2);
  uint64_t commentSize = directory.number(2);
  directory.take(8); // The disk and the attributes.
  member.offset = directory.number(4);
  member.name = directory.take(nameSize);
  readWideFields({directory.take(extraSize), directory.label}, member);
  directory.take(commentSize);
  return member;
}

StringRef packedBytes(const Cursor &archive, const Member &member) {
  Cursor local = archive.record(member.offset, localSignature);
  local.take(22); // What the directory repeats.
  uint64_t nameSize = local.number(2);
  local.take(nameSize + local.number(2));
  return local.take(member.packedSize);
}

using PieceVisitor = function_ref<void(StringRef)>;
constexpr size_t pieceSize = size_t{1} << 18;

/// Stops at the first fault, or once the result is longer than `size`.
void inflatePieces(StringRef packed, uint64_t size, PieceVisitor visit) {
  z_stream stream{};
  if (inflateInit2(&stream, -MAX_WBITS) != Z_OK)
    throw std::bad_alloc();
  llvm::scope_exit release([&] { inflateEnd(&stream); });

  std::string piece(pieceSize, '\0');
  for (int status = Z_OK; status == Z_OK && stream.total_out <= size;) {
    StringRef input = packed.substr(stream.total_in, pieceSize);
    stream.next_in = input.bytes_begin();
    stream.avail_in = input.size();
    stream.next_out = reinterpret_cast<Bytef *>(piece.data());
    stream.avail_out = pieceSize;
    status = inflate(&stream, Z_NO_FLUSH);
    visit(StringRef(piece).drop_back(stream.avail_out));
  }
}

/// Throws, at the latest after the last piece, if the member is damaged.
void readMember(const Cursor &archive, const Member &member,
                PieceVisitor visit) {
  if (member.isEncrypted ||
      (member.method != Member::Stored && member.method != Member::Deflated))
    unsupported({}, "{0} in '{1}' is encrypted, or neither stored nor deflated",
                quoted(member.name), archive.label);
  uint64_t size = 0, checksum = 0;
  auto take = [&](StringRef piece) {
    size += piece.size();
    checksum = crc32_z(checksum, piece.bytes_begin(), piece.size());
    visit(piece);
  };
  StringRef packed = packedBytes(archive, member);
  if (member.method == Member::Deflated)
    inflatePieces(packed, member.size, take);
  else
    for (size_t at = 0; at <= packed.size(); at += pieceSize)
      take(packed.substr(at, pieceSize));
  if (size != member.size || checksum != member.checksum)
    fail({}, "{0} in '{1}' is damaged", quoted(member.name), archive.label);
}

void forEachEntry(const Cursor &archive,
                  function_ref<void(const Member &)> visit) {
  Directory directory = findDirectory(archive);
  Cursor entries = archive;
  entries.take(directory.offset);
  for (uint64_t i = 0; i < directory.entries; ++i)
    visit(readEntry(entries));
}

} // namespace

void forEachZipPiece(StringRef archive, StringRef label,
                     function_ref<void(StringRef, StringRef)> visit) {
  forEachEntry({archive, label}, [&](const Member &member) {
    readMember({archive, label}, member,
               [&](StringRef piece) { visit(member.name, piece); });
  });
}

void forEachZipMember(StringRef archive, StringRef label,
                      function_ref<void(StringRef, StringRef)> visit) {
  forEachEntry({archive, label}, [&](const Member &member) {
    // It grows with the data, so that a false size claims no memory.
    std::string content;
    readMember({archive, label}, member,
               [&](StringRef piece) { content += piece; });
    visit(member.name, content);
  });
}

} // namespace plait
