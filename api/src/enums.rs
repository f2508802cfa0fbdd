//! Closed sets of values, in Glance's spelling.

macro_rules! string_enums {
    ($($(#[$meta:meta])* pub enum $name:ident { $($(#[$attr:meta])* $variant:ident = $text:literal),+ $(,)? })+) => {$(
        $(#[$meta])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        pub enum $name {
            $($(#[$attr])* #[serde(rename = $text)] $variant),+
        }

        impl $name {
            /// The value as manifests and Glance spell it.
            pub const fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $text),+
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                formatter.write_str(self.as_str())
            }
        }

        impl std::str::FromStr for $name {
            type Err = serde::de::value::Error;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                serde::Deserialize::deserialize(serde::de::value::StrDeserializer::new(text))
            }
        }
    )+};
}
pub(crate) use string_enums;

string_enums! {
    /// Whether the controller makes the image or only refers to it.
    #[derive(Default)]
    pub enum ManagementPolicy { #[default] Managed = "managed", Unmanaged = "unmanaged" }

    /// What happens to the image when its object is deleted.
    #[derive(Default)]
    pub enum OnDelete { #[default] Delete = "delete", Detach = "detach" }

    /// Who can see an image.
    pub enum Visibility { Public = "public", Private = "private", Shared = "shared", Community = "community" }

    /// The format of the disk, after unpacking.
    pub enum DiskFormat {
        Ami = "ami", Ari = "ari", Aki = "aki", Vhd = "vhd", Vhdx = "vhdx", Vmdk = "vmdk", Raw = "raw",
        Qcow2 = "qcow2", Vdi = "vdi", Ploop = "ploop", Iso = "iso",
    }

    /// The format of what surrounds the disk.
    #[derive(Default)]
    pub enum ContainerFormat {
        Ami = "ami", Ari = "ari", Aki = "aki", #[default] Bare = "bare", Ovf = "ovf", Ova = "ova", Docker = "docker",
        Compressed = "compressed",
    }

    /// How the bytes reach Glance.
    #[derive(Default)]
    pub enum UploadMethod {
        #[default] Auto = "auto", WebDownload = "web-download", GlanceDirect = "glance-direct", File = "file",
    }

    /// How a download is compressed. `Auto` goes by its first bytes.
    pub enum Compression { Xz = "xz", Gz = "gz", Bz2 = "bz2", Zstd = "zstd", Auto = "auto" }

    /// A digest algorithm.
    pub enum HashAlgorithm { Md5 = "md5", Sha1 = "sha1", Sha256 = "sha256", Sha512 = "sha512" }

    /// A CPU architecture.
    pub enum Architecture {
        Aarch64 = "aarch64", Alpha = "alpha", Armv7l = "armv7l", Cris = "cris", I686 = "i686", Ia64 = "ia64",
        Lm32 = "lm32", M68k = "m68k", Microblaze = "microblaze", Microblazeel = "microblazeel", Mips = "mips",
        Mipsel = "mipsel", Mips64 = "mips64", Mips64el = "mips64el", Openrisc = "openrisc", Parisc = "parisc",
        Parisc64 = "parisc64", Ppc = "ppc", Ppc64 = "ppc64", Ppcemb = "ppcemb", S390 = "s390", S390x = "s390x",
        Sh4 = "sh4", Sh4eb = "sh4eb", Sparc = "sparc", Sparc64 = "sparc64", Unicore32 = "unicore32",
        X86_64 = "x86_64", Xtensa = "xtensa", Xtensaeb = "xtensaeb",
    }

    /// A kind of hypervisor.
    pub enum HypervisorType {
        Hyperv = "hyperv", Ironic = "ironic", Lxc = "lxc", Qemu = "qemu", Uml = "uml", Vmware = "vmware", Xen = "xen",
    }

    /// A bus for disks or CD-ROM drives.
    pub enum Bus { Scsi = "scsi", Virtio = "virtio", Uml = "uml", Xen = "xen", Ide = "ide", Usb = "usb", Lxc = "lxc" }

    /// Whether virtual CPUs are pinned to host CPUs.
    pub enum CpuPolicy { Shared = "shared", Dedicated = "dedicated" }

    /// How pinned CPUs use sibling threads.
    pub enum CpuThreadPolicy { Prefer = "prefer", Isolate = "isolate", Require = "require" }

    /// A model of SCSI controller.
    pub enum ScsiModel { VirtioScsi = "virtio-scsi" }

    /// A model of network card.
    pub enum VifModel {
        E1000 = "e1000", E1000e = "e1000e", Ne2kPci = "ne2k_pci", Pcnet = "pcnet", Rtl8139 = "rtl8139",
        Virtio = "virtio", Vmxnet3 = "vmxnet3",
    }

    /// The firmware that boots an image.
    pub enum FirmwareType { Bios = "bios", Uefi = "uefi" }
}
