use crate::enums::string_enums;

string_enums! {
    /// How a download is compressed.
    pub enum Compression { Xz = "xz", Gz = "gz", Bz2 = "bz2" }

    /// An operating system distribution.
    pub enum Distro {
        Arch = "arch", Centos = "centos", Debian = "debian", Fedora = "fedora", Freebsd = "freebsd",
        Gentoo = "gentoo", Mandrake = "mandrake", Mandriva = "mandriva", Mes = "mes", Msdos = "msdos",
        Netbsd = "netbsd", Netware = "netware", Openbsd = "openbsd", Opensolaris = "opensolaris",
        Opensuse = "opensuse", Rocky = "rocky", Rhel = "rhel", Sled = "sled", Ubuntu = "ubuntu", Windows = "windows",
    }
}
