"""Writes the container of the old Office formats, and Outlook messages in it."""

import struct

END, FREE, IS_FAT = 0xFFFFFFFE, 0xFFFFFFFF, 0xFFFFFFFD


def compound(tree):
    """`tree` maps names to bytes or to further trees. In all it may hold about 60 KB."""
    big, small = _Sectors(512), _Sectors(64)
    entries = [["Root Entry", 5, FREE, FREE, END, 0]]

    def add(folder):
        following = FREE
        for name, content in sorted(folder.items(), key=lambda each: (len(each[0]), each[0].upper()), reverse=True):
            if isinstance(content, dict):
                entries.append([name, 1, following, add(content), 0, 0])
            else:
                entries.append(
                    [name, 2, following, FREE, (small, big)[len(content) >= 4096].add(content), len(content)]
                )
            following = len(entries) - 1
        return following

    entries[0][3:] = [add(tree), big.add(small.data), len(small.data)]
    small_table = small.table()
    small_start = big.add(small_table)
    directory = b"".join(
        struct.pack("<64sHBB3I36xIQ", name.encode("utf-16-le"), 2 * len(name) + 2, kind, 1, FREE, *rest)
        for name, kind, *rest in entries
    )
    directory_start, table_start = big.add(directory), len(big.chain)
    big.chain.append(IS_FAT)
    fields = (62, 3, 0xFFFE, 9, 6, 1, directory_start, 4096, small_start, len(small_table) // 512, END, 0, table_start)
    header = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + struct.pack("<16x5H10x2I4x6I", *fields)
    return header.ljust(512, b"\xff") + big.data + big.table()


class _Sectors:
    def __init__(self, size):
        self.size, self.data, self.chain = size, b"", []

    def add(self, content):
        first, count = len(self.chain), -(-len(content) // self.size)
        self.data += content.ljust(count * self.size, b"\0")
        self.chain += [*range(first + 1, first + count), END][:count]
        return first if count else END

    def table(self):
        return struct.pack(f"<{len(self.chain)}I", *self.chain).ljust(-(-len(self.chain) // 128) * 512, b"\xff")


def properties(values, header):
    """By their ids: texts, bytes and numbers."""
    tree, index = {}, bytes(header)
    for number, value in values.items():
        kind = {str: 0x1F, bytes: 0x102, int: 3}[type(value)]
        index += struct.pack("<HH4xQ", kind, number, value if kind == 3 else 0)
        if kind != 3:
            tree[f"__substg1.0_{number:04X}{kind:04X}"] = value.encode("utf-16-le") if kind == 0x1F else value
    return {**tree, "__properties_version1.0": index}


def message(subject, body, *attachments, embedded=False):
    """`body` has more properties. An attachment is a name with bytes, or with an embedded message."""
    tree = properties({0x37: subject, 0xC1F: "legal@example.com", **body}, 24 if embedded else 32)
    for number, (name, content) in enumerate(attachments):
        if isinstance(content, dict):
            storage = {**properties({0x3001: name, 0x3705: 5}, 8), "__substg1.0_3701000D": content}
        else:
            storage = properties({0x3707: name, 0x3705: 1, 0x3701: content}, 8)
        tree[f"__attach_version1.0_#{number:08X}"] = storage
    return tree
