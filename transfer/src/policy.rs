use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::{IpNet, Ipv4Net, Ipv6Net};

/// Loopback, link-local, and the unspecified addresses, which reach loopback.
const DENIED_BY_DEFAULT: [IpNet; 6] = [
    IpNet::new_assert(IpAddr::V4(Ipv4Addr::LOCALHOST), 8),
    IpNet::new_assert(IpAddr::V4(Ipv4Addr::new(169, 254, 0, 0)), 16),
    IpNet::new_assert(IpAddr::V4(Ipv4Addr::UNSPECIFIED), 8),
    IpNet::new_assert(IpAddr::V6(Ipv6Addr::LOCALHOST), 128),
    IpNet::new_assert(IpAddr::V6(Ipv6Addr::new(0xfe80, 0, 0, 0, 0, 0, 0, 0)), 10),
    IpNet::new_assert(IpAddr::V6(Ipv6Addr::UNSPECIFIED), 128),
];

/// The IPv6 ranges whose last 32 bits are the IPv4 address that is really reached: mapped and NAT64.
const EMBEDS_IPV4: [Ipv6Net; 2] = [
    Ipv6Net::new_assert(Ipv6Addr::new(0, 0, 0, 0, 0, 0xffff, 0, 0), 96),
    Ipv6Net::new_assert(Ipv6Addr::new(0x64, 0xff9b, 0, 0, 0, 0, 0, 0), 96),
];

/// Of two rules with equally long prefixes, the later variant wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Rule {
    DenyByDefault,
    Allow,
    Deny,
}

/// Which addresses a source may have.
#[derive(Clone, Debug)]
pub struct AddressPolicy {
    rules: Vec<(IpNet, Rule)>,
}

impl AddressPolicy {
    /// Denies loopback and link-local addresses, then applies the lists.
    ///
    /// The longest matching prefix decides. On a tie `deny` beats `allow`, which beats the defaults.
    pub fn new(allow: Vec<IpNet>, deny: Vec<IpNet>) -> Self {
        let lists = [(DENIED_BY_DEFAULT.to_vec(), Rule::DenyByDefault), (allow, Rule::Allow), (deny, Rule::Deny)];
        let rules = lists.into_iter().flat_map(|(nets, rule)| nets.into_iter().map(move |net| (canonical(net), rule)));
        Self { rules: rules.collect() }
    }

    pub fn unrestricted() -> Self {
        Self { rules: Vec::new() }
    }

    pub fn permits(&self, address: IpAddr) -> bool {
        let address = canonical(address.into());
        let matching = self.rules.iter().filter(|(net, _)| net.contains(&address));
        matching.map(|(net, rule)| (net.prefix_len(), *rule)).max().is_none_or(|(_, rule)| rule == Rule::Allow)
    }
}

impl Default for AddressPolicy {
    fn default() -> Self {
        Self::new(Vec::new(), Vec::new())
    }
}

fn canonical(net: IpNet) -> IpNet {
    match net {
        IpNet::V6(net) if EMBEDS_IPV4.iter().any(|range| range.contains(&net)) => {
            Ipv4Net::new_assert(Ipv4Addr::from_bits(net.addr().to_bits() as u32), net.prefix_len() - 96).into()
        }
        _ => net,
    }
}
